"""Sensor bytes to frames and back: protocols, serial ports, recordings and a fake device."""
