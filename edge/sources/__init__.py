"""Each kind of sensor's way from frames to tracks."""
