"""Turns `audit` events into input for a simulation: `timeline` reads the events, and `manifests` writes the input."""
