"""The methods that learn step by step: thin fittings of the algorithms in `learning` to the robot."""
