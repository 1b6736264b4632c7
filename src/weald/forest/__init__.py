"""Forests on encoded numbers: growing them, and routing rows through them."""
