"""fewpix's own optimizer. docs/recall.md describes it."""

from .search import Recall

__all__ = ["Recall"]
