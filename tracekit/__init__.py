"""Replay GPU traces through scheduler and MSHR models, and diff them against hardware.

The names in `__all__` are the public API. Each loads on first use, so that the command starts fast.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Calibration": "study.calibration",
    "Report": "report.study",
    "calibrate": "study.calibration",
    "run_study": "report.study",
    "sweep": "study.sweep",
    "write_timeline": "report.perfetto",
    "Diff": "analysis.diff",
    "InputError": "errors",
    "KernelBuilder": "sources.generators.builder",
    "generate": "sources.generators",
    "Probe": "analysis.probe",
    "probe": "analysis.probe",
    "probe_page": "report.probe",
    "ReplayError": "errors",
    "Results": "results",
    "TracekitWarning": "errors",
    "Factorial": "analysis.factorial",
    "factorial": "analysis.factorial",
    "measure_energy": "measurements.power_nvml",
    "power_profiles": "measurements.power",
    "read_power_log": "measurements.power_log",
    "bound": "analysis.bound",
    "scalar": "analysis.scalar",
    "sgemm_bound": "analysis.bound",
    "diff": "analysis.diff",
    "diff_page": "report.diff",
    "read_measurements": "measurements",
    "load_gpu": "gpus",
    "list_gpus": "gpus",
    "gpu_figures": "gpus",
    "list_models": "models.registry",
    "demo": "report.demo",
    "read_results": "results",
    "replay": "simulate",
    "capture": "sources.capture.run",
    "measure": "measurements.measure",
    "table_cases": "analysis.diff",
    "write_measurements": "measurements",
    "describe": "analysis.describe",
    "export_accelsim": "sources.accelsim.write",
    "flat_view": "trace.flat",
    "instruction_counts": "trace.flat",
    "kernel_counts": "trace.flat",
    "import_trace": "sources.open",
    "open_trace": "sources.open",
    "read_trace": "trace.file",
    "write_trace": "trace.file",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tracekit' has no attribute {name!r}")
    return getattr(import_module(f"tracekit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
