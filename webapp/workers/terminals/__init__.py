"""People's terminals in the sandboxes that this worker keeps."""
