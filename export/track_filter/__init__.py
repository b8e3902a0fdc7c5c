"""The learned track filter: its networks, data and metrics."""
