"""Filters, association and the life of tracks."""
