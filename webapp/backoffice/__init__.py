"""Django's admin, for instance admins."""
