"""The networks of `scorers/models.py`. Only these import torch."""
