"""Pages and summaries, drawn from results alone."""
