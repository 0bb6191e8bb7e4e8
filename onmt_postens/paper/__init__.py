"""The tables and figures of Kobayashi (2018)."""
