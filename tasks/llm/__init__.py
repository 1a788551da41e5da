"""Calls language models, computes what each call costs, and keeps spending within the budget."""
