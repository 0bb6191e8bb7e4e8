"""Post-ensemble for OpenNMT-py."""

__version__ = "0.1.0"
