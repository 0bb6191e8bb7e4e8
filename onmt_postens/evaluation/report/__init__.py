"""`compare --report`: one self-contained page that explains an ensemble."""
