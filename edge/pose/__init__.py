"""Where the sensor is: from the settings, or from an autopilot."""
