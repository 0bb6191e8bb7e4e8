"""Users' own functions: finding them, calling them, and saying where they went wrong."""
