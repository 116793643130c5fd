"""Pure functions on arrays. Knows nothing of files, flags or loops."""
