"""Typed settings."""

from hgdist.settings.root import Settings

__all__ = ["Settings"]
