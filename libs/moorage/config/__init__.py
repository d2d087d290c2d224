"""Reads `--config` into Settings."""

from moorage.config.loading import load_settings

__all__ = ["load_settings"]
