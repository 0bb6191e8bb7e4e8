"""Comparing members and methods against references."""
