"""Trains the network that tells a radar's targets from its ghosts."""
