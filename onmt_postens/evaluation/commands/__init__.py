"""`score`, `compare`, `tune` and `learn`: each one's options, and the body behind both of its fronts."""
