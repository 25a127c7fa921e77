"""The `hushtally table` commands, for the holder of one table."""
