"""Claims queued turns and runs them."""
