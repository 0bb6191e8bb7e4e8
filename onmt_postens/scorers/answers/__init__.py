"""The final answers in longer texts: finding them, and telling when two are the same."""
