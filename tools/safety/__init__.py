"""How soon the wheels stop, and how the safety rules behave."""
