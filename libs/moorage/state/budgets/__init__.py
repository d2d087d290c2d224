"""Which budgets apply to work, what it would take of them, and what has been spent."""
