"""The ranking interface, and the engine that turns any ranker's scores into positions."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
