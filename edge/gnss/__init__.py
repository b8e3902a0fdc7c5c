"""Tracking from a satellite receiver's fixes."""
