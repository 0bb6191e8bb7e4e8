"""What is fitted on labelled lines."""
