"""Corpora, recipes, and families of models."""
