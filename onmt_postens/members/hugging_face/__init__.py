"""Members that are Hugging Face models."""
