"""What a web process can ask of a kept sandbox, through the relay."""
