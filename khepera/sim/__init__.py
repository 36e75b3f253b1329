"""The simulator, and the emulator that puts it behind the real protocol."""
