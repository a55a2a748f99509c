"""`queuety demo`: three jobs hash real files, and each meets a different fate."""
