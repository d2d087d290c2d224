"""Reads `--config` into Settings."""

from moorage.runtime.configuration.loading import load_settings

__all__ = ["load_settings"]
