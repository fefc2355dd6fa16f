"""Lists, searches, shows and edits a workspace's files for a person."""
