"""Finds a member's subword models, and applies them."""
