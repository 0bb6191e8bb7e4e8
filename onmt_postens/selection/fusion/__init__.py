"""A new output from the candidates' pieces."""
