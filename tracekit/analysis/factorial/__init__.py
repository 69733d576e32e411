"""What each switch of an experiment does, alone and with each other."""

from tracekit.analysis.factorial.analyse import Factorial, factorial

__all__ = ["Factorial", "factorial"]
