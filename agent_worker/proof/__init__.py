"""Works out what a change does to a repository's tests, from runs with and without it."""
