"""What the terminal and the dashboard both say about jobs."""
