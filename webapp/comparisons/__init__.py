"""Compares a task's attempts by what Treadle measured, and picks one for an issue."""
