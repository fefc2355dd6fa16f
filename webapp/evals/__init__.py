"""Evals, which replay a repository's history to compare models on it."""
