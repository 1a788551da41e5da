"""Renders the HTML report, the review page and the published site."""
