"""Responses endpoints and their models."""
