"""Regression tests with recorded frames in the loop."""
