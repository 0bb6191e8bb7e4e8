"""Members that are CTranslate2 folders, and the search that converted checkpoints share with them."""
