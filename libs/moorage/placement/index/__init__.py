"""The indexes of nodes and their occupants that plugins read."""
