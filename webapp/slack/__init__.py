"""Slack: starting and steering tasks from it, and keeping a message there up to date."""
