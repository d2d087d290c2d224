"""From the events of `audit` back to input for a simulation."""
