"""One small reader per kind of in-memory table. Each imports only its own library."""
