"""Replay GPU traces through scheduler and MSHR models, and diff them against hardware.

`__init__.pyi` lists the public API. Each name loads on first use, so that the command starts fast.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
