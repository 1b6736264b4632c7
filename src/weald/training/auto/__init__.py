"""Chooses, grows and blends forests, judging each step on rows that it did not see."""
