"""Changes and checks objects as the API server receives them."""
