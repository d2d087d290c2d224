"""What is recorded while a simulation runs, and the result that is worked out from it."""
