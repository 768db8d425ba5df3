"""Results, statistics, settings, errors and progress. No torch, no network."""
