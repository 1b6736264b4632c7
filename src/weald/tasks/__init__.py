"""What a model predicts. A task owns its target's coding, link, loss, baseline and metrics."""
