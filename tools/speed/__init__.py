"""How long things take. Run these on a quiet computer."""
