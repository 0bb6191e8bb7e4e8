"""Members that are OpenNMT-py checkpoints or Eole folders, and the choice of their engine."""
