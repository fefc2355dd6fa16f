"""A person's terminal in a sandbox: the shell, what is shown of it, and what is recorded."""
