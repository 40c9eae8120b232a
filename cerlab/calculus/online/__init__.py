"""Recognition over a sliding window: the monitor, what it retains, and its checkpoints."""
