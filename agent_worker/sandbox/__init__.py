"""Where the commands of a task run."""
