"""Similarities between candidates, one kind a file."""
