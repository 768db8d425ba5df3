"""This package draws pages and summaries from results alone."""
