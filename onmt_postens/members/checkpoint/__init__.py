"""Members that are OpenNMT-py checkpoints or Eole folders."""
