"""The indexes of nodes and their occupants that plugins read. Most keep columns, with one row for each node."""
