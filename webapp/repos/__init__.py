"""The repositories that a team has attached."""
