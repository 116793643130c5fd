"""Flags, wiring, progress and messages."""
