"""Dispatching and reading jobs. Each call is written once, for blocking and async callers alike."""
