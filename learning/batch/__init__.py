"""Learning from a whole log at once: models of the transitions, and solving them."""
