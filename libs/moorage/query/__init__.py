"""Answers for `explain` and `get`. It reads a State and never changes it."""
