"""The flight recorder: a node's run into MCAP files, and back."""
