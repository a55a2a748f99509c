"""The pod's only database client. `server.py` wires its parts together."""
