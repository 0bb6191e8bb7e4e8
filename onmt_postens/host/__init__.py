"""Subclasses and wrappers of OpenNMT-py, the host. Importing any of them takes seconds."""
