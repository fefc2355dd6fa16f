"""Turns a repository's history into cases for an eval, and scores the attempts at them."""
