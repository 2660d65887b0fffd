"""Finding the cause in a log."""
