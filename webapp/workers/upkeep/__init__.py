"""What a worker does beside its turns: requeueing, and clearing up its host."""
