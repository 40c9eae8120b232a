"""One run of the plans over events."""
