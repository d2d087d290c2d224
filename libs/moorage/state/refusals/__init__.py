"""Which refusals are active, and which changes clear them."""
