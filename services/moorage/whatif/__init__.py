"""Replays real history under other settings: export, comparison and the report."""
