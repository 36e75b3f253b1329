"""The searches that chose the default settings. They use only cases below `HELD_OUT`."""
