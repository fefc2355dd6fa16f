"""How a repository's sandboxes are set up, and what they may reach."""
