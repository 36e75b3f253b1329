"""Lamp visits and bumps."""

from khepera.perception.monitor import Events as Beginnings, events_in as encounters_in

__all__ = ["Beginnings", "encounters_in"]
