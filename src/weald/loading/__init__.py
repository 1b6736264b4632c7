"""Files as a fit or a fitted model needs them."""
