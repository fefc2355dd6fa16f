"""A person's own work on a task: changes sent from a checkout, and files edited in place."""
