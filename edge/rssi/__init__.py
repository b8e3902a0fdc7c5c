"""Tracking of tags by received signal strength."""
