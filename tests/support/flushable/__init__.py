"""SQLite that can be emptied between tests, which the audit log's triggers would refuse."""
