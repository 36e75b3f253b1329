"""The one control loop, with its timing and its safety rules."""
