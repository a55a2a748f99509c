"""All SQL. Tables are in `migrations/`, logic in `routines/`, and the modules here call it."""
