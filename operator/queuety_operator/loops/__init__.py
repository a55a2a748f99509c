"""What the leader runs: one loop for each QueuetyWorker, and a few for each database."""
