"""The explorer that `collect` drives by."""
