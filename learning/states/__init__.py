"""Readings to states."""
