"""A model's report: what was measured, its plots, and one self-contained page."""
