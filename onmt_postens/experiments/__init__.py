"""Comparing methods, and the paper's experiments."""
