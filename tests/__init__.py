"""A regular package, or the top-level `tests` that rouge-metric installs would be imported in its place."""
