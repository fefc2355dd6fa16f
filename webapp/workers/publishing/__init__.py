"""From a checkpoint to a checked commit, its branch and its pull request."""
