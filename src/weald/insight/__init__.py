"""Understanding a fitted model."""
