"""Fits a site to an RSSI survey."""
