"""Runs tasks under injected faults, and checks the promises of docs/recovery.md."""
