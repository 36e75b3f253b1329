"""Learning which behaviour, agent or module should drive."""
