"""Users' data to numbers: the learned schema, in-memory tables and files."""
