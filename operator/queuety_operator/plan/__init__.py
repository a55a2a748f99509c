"""Pure functions from what is to what should be. Whatever needs the time is given it."""
