"""Code reviews: their rounds, findings and settings. The turn itself is in `workers/review`."""
