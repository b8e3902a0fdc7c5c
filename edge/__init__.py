"""What runs on the node, and the ground station at its other end."""
