"""Connections to GitHub, Gitea and Forgejo, behind one protocol."""
