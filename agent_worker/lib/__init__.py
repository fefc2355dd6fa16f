"""Helpers that know nothing of agents: text, JSON, images, masking, stop signals and tuning."""
