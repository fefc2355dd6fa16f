"""An agent that fixes a setup script until the checks start from a clean checkout."""
