"""Tables as readings, and the runs and episodes in them."""
