"""Tells people, by mail or another channel, when their tasks need them or have ended."""
