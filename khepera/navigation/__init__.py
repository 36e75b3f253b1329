"""The map of an arena, and exploring it, finding the robot in it and leading it to a goal."""
