"""Turns results into text, figures and a web page."""
