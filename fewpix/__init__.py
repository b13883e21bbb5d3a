"""fewpix finds the few pixels, on the few frames, that make a trained policy fail.

`__init__.pyi` lists the public interface. Each name is imported when it is first used.
"""

from importlib.util import find_spec

import lazy_loader

__getattr__, __dir__, _public = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _public if find_spec(f"{__name__}.{name}") is None]  # a star import brings no modules
