"""Git on both sides of the sandbox wall: the mirror outside, the checkout inside."""
