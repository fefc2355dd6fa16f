"""Claims turns, runs and publishes them, and cleans up. docs/architecture.md maps the modules."""
