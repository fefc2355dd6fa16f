"""Byte streams from a web process to a service of a task's sandbox, on the worker that owns it."""
