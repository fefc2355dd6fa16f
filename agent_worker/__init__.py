"""The coding agent: its loop, tools, sandbox and workspace. Free of Django and Celery."""
