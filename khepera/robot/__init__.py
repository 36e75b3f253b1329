"""The robot's side of the line: dialects, the serial link and the driver."""
