"""Studies, listeners and votes in SQLite or PostgreSQL: the tables, their migrations and every query."""
