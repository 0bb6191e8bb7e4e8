"""Texts in, numbers out: for judging against references, and for selecting."""
