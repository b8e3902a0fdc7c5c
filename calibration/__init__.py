"""Recordings to site files."""
