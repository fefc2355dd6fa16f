"""Runs inside the sandbox, with the standard library only."""
