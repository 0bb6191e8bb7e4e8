"""Checkpoints from before OpenNMT-py 3.0, turned into today's form."""
