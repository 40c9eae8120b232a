"""Keeping the user's work: the `changes` made to some `data`, the `place` and `shelf` they go to, and the `keeper`."""
