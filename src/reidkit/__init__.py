"""Match people across cameras from a few hundred labelled pairs, on a CPU.

Names are imported on first use, so that `import reidkit` and `reidkit --help` stay quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"
