"""Checks proposals against the newest state, and commits those that still hold."""
