"""Why something holds, and why not."""
