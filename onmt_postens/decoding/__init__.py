"""Members, and running many of them. Nothing here imports OpenNMT-py."""
