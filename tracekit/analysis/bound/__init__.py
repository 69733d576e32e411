"""Upper bounds on performance, after Lai and Seznec (CGO 2013)."""

from tracekit.analysis.bound.kernels import Bounds, bound
from tracekit.analysis.bound.limits import LIMITS
from tracekit.analysis.bound.sgemm import SgemmBound, sgemm_bound

__all__ = ["LIMITS", "Bounds", "SgemmBound", "bound", "sgemm_bound"]
