"""Builds the right member for each description, runs the members, and joins them to a selector."""
