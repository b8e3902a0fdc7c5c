"""Fitting the forecaster: to simulated motion, and by a swarm to a recording."""
