"""Webhooks in, pull requests out."""
