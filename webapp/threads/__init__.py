"""Threads, which the pages call tasks: their record, pages and websockets."""
