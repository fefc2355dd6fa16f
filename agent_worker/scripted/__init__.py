"""A Responses server that follows a script, for the sample task and for tests."""
