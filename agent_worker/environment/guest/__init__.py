"""Programs that run in the sandbox, on its own Python and standard library."""
