"""Members that are asked over HTTP."""
