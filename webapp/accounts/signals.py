"""What the layers above need to hear."""

from django.dispatch import Signal

address_proven = Signal()
"""With `user`. Whatever was linked to the account before may be someone else's, and must go."""
