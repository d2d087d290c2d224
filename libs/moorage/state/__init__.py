"""The fold of the `state` topic, and its indexes."""
