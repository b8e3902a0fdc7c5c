"""Forecasts of where a target will be, with their uncertainty."""
