"""Answers for `explain`, `get` and the console, and estimates. It reads a State and never changes it."""
