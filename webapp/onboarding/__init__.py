"""The first-run and settings pages, and the sample task."""
