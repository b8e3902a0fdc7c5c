"""Builds wheels for a board, and installs the node on it."""
