"""Model calls, their prices, and the budget."""
