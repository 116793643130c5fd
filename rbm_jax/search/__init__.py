"""Sweeps, growth and stopping rules, for any model. Knows nothing of files."""
