"""A process's end of the sidecar's socket: the attempts that it runs and their beats."""
