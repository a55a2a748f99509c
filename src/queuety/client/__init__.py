"""Dispatching and reading jobs.

There is one implementation, which is asynchronous and runs on a thread of its own (`engine`).
Blocking callers wait for its futures, and callers on any event loop await them (`operations`).
"""
