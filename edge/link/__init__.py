"""Predictions out, and the autopilot's pose in."""
