"""Connections to GitHub, GitLab, Gitea and Forgejo, behind one protocol."""
