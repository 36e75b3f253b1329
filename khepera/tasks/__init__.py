"""Calibration, features, rewards and arrival, all worked out from raw readings."""
