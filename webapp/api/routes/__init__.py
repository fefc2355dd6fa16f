"""The operations of /api/v1/. Each reads its input, calls an action, and shows the result."""
