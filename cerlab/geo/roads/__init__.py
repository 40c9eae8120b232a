"""Road networks: what their tags say, and which road a track was on."""
