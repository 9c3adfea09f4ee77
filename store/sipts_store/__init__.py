"""The SQL tables and every query."""
