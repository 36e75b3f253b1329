"""Settings, robot models and arenas: their schema, and how TOML files become them."""

from khepera.settings.arena import Arena, Lamp
from khepera.settings.loading import DEFAULT_ARENA, DEFAULT_TASK, Source, load_arena, load_settings, preset_names
from khepera.settings.robot import RobotModel
from khepera.settings.schema import Settings, TaskSettings
