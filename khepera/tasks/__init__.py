"""What the robot should do, and logs as a dataset for that."""
