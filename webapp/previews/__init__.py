"""Serves what listens in a sandbox, on an origin of its own for each task and port."""
