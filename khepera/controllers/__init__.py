"""Controllers that need no training: the explorer, the keyboard, and the survey that `doctor` makes."""
