"""`compare` and its parts: its plan, the work of each run, and the workers that share it."""
