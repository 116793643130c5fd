"""A run in a folder, for the commands and the library alike: claiming, resuming, stopping and outputs."""
