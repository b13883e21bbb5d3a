"""What the kinds of experiment share, and then one folder for each kind."""

import importlib
import pkgutil
from pathlib import Path
from types import ModuleType


def import_from_each(module: str) -> list[ModuleType]:
    """Each folder's `settings`, which is quick to import, or its `kind`."""
    folders = [found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)]) if found.ispkg]
    folders.remove("summaries")
    return [importlib.import_module(f"{__package__}.{folder}.{module}") for folder in folders]
