"""The operators, a kind to a file. Each says how it runs on whole tracks, on a stream and from a task file."""
