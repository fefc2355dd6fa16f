"""Reviews a change: what the model reads, the findings that it reports, and their reproductions."""
