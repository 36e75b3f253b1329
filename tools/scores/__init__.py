"""How well the methods drive."""
