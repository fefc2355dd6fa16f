"""Review of transcripts, usage, and retention."""
