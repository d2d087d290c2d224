"""Keeps usage and cost per tenant, from `audit`."""
