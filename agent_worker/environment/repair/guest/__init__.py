"""Runs inside the sandbox, on its Python and with the standard library only."""
