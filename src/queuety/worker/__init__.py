"""`queuety work`: a supervisor, and under it the processes that run handlers."""
