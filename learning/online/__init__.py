"""Learning values or steering, a step or a trial at a time."""
