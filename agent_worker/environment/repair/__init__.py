"""An agent that mends a setup script until the checks start from a clean checkout."""
