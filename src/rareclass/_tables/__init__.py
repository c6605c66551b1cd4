"""The user's tables, columns, records and vectors, read where they lie."""
