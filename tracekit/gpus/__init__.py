"""GPU files: one TOML file a card, on top of its architecture's."""

from tracekit.gpus.loader import gpu_figures, gpu_names, list_gpus, load_gpu
from tracekit.gpus.schema import Gpu

__all__ = ["Gpu", "gpu_figures", "gpu_names", "list_gpus", "load_gpu"]
