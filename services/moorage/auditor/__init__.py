"""Turns committed `state` into the public `audit` stream."""
