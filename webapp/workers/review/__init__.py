"""Runs a code review: its diff, proof, agent and reproductions."""
