"""A simulated sensor, a real node and a ground station in one process."""
