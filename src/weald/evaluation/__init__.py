"""Decides which rows are held out together, scores them, and checks the data."""
