"""A robot's path and the map of its arena, from odometry and short-range sensors; and its pose in that map."""
