"""The sandboxes that this worker keeps between turns, for follow-ups and for people."""
