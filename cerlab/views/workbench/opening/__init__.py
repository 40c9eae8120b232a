"""Opening a file from inside a workbench: the `page`, its `upload` and `questions`, and the `files` of each engine."""
