"""Outgoing webhooks: tells other programs of each outcome of a team's tasks."""
