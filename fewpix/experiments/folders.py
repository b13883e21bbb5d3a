"""Finds the built-in kinds of experiment: every folder beside this file is one."""

import importlib
import pkgutil
from pathlib import Path
from types import ModuleType


def import_from_each(module: str) -> list[ModuleType]:
    """Each folder's `settings`, which is quick to import, or its `kind`."""
    folders = [found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)]) if found.ispkg]
    return [importlib.import_module(f"{__package__}.{folder}.{module}") for folder in folders]
