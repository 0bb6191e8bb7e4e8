"""Picking one of a line's candidates."""
