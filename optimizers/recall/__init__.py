"""fewpix's own optimizer. docs/reference/recall.md describes it."""

from .search import Recall

__all__ = ["Recall"]
