"""What every engine shares, and our own search for LSTMs and Transformers.

The shared modules, such as `settings` and `member`, import no torch.
docs/decoding.md says what makes the search fast.
"""
