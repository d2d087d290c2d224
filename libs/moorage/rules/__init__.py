"""What the API server and Moorage's webhook do to an object: defaults, mutation and validation."""
