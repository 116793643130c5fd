"""Readers for named data sets and users' files. Knows nothing of training."""
