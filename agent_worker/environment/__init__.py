"""What a set-up script leaves behind, and what a repository suggests for one."""
