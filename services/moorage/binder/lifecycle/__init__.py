"""Moves each admission through its phases, and removes decisions that have served their purpose."""
