"""The service around the agent: one Django app a subject."""
