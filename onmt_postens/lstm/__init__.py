"""Our own beam search for the host's LSTM checkpoints. docs/speed.md says what makes it fast."""
