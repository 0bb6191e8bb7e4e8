"""Our own beam search for the host's LSTMs and Transformers. docs/speed.md says what makes it fast."""
