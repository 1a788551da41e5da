"""The report, the review page and the published site."""
