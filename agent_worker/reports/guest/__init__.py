"""Programs that run inside the sandbox. Standard library only, Python 3.8 or newer."""
