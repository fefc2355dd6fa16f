"""Takes and restores snapshots inside the sandbox. Standard library only, from Python 3.8."""
