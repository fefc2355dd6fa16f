"""As `flushable`, on PostgreSQL."""
