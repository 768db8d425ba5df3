"""The one training loop of the default edits, with a readout for each kind of output."""
