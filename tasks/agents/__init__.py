"""Defines the harnesses and the baselines, and turns the `[[config]]` settings into configs that can run."""
