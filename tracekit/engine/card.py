"""A simulated card: owns the machine's arrays, starts a kernel on it and drives the compiled loop."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tracekit.compile_notice import announce_compilation
from tracekit.engine import state
from tracekit.engine.cache import EMPTY
from tracekit.engine.coalescer import FOOTPRINT_BITS
from tracekit.engine.configure import cache_sets, configure
from tracekit.engine.decode import Decoded, decode
from tracekit.engine.diagnosis import explain_exception, explain_status
from tracekit.engine.loop import QUANTUM, advance
from tracekit.engine.occupancy import occupancy
from tracekit.engine.scalar_unit import with_scalar_unit
from tracekit.engine.state import NEVER, Machine
from tracekit.engine.window import Window
from tracekit.gpus import Gpu
from tracekit.gpus.schema import MAX_BLOCKS, MAX_WARPS
from tracekit.models.compile import CompiledModel
from tracekit.native import records
from tracekit.trace.kernel import Kernel

# The compiled loop returns this often, so that Ctrl-C and the progress bar get their turn.
_SLICE_INSTRUCTIONS, _SLICE_QUANTA = 400_000, 20_000
TIMELINE_INTERVALS = 200_000

announce_compilation(advance, "the engine", seconds=40)


def _addresses(models: Any) -> Any:
    return models.ctypes.data + np.arange(models.size).reshape(models.shape) * models.itemsize


class Card:
    def __init__(
        self, gpu: Gpu, scheduler: CompiledModel, mshr: CompiledModel, timeline: bool = False
    ) -> None:
        self.gpu, self.models = gpu, {"scheduler": scheduler, "mshr": mshr}
        self.on_progress: Callable[[float], None] = lambda done: None
        self._config = configure(gpu)
        for kind, model in self.models.items():
            for hook, address in model.addresses.items():
                self._config["hooks"][f"{kind}_{hook}"] = address
        self._decoded: dict[Any, Decoded] = {}
        sms = gpu.sm.count
        l1_lines = sms * cache_sets(gpu.l1.pool_bytes, gpu.l1.ways) * gpu.l1.ways
        l2_lines = self._config["l2_sets"] * gpu.l2.partitions * gpu.l2.ways
        self.arrays: dict[str, Any] = {
            "run": records(state.Run, 1),
            "sms": records(state.Sm, sms),
            "sm_wake": np.zeros(sms, np.int64),
            "ready": np.zeros(MAX_WARPS + 1, np.int64),
            "vacancies": records(state.Vacancy, sms * MAX_BLOCKS),
            "arrivals": records(state.Arrival, sms * state.MAX_ARRIVALS),
            "footprints": records(state.Footprint, 1 << FOOTPRINT_BITS),
            "l1_tags": np.empty(l1_lines, np.int64),
            "l1_lines": records(state.Line, l1_lines),
            "l2_tags": np.full(l2_lines, EMPTY),
            "l2_lines": records(state.Line, l2_lines),
            "slices": np.zeros(max(gpu.l2.slices, gpu.l2.partitions), np.int64),
            "channels": np.zeros(gpu.dram.channels, np.int64),
            "open_rows": np.zeros(gpu.dram.channels * gpu.dram.open_rows, np.int64),
            "timeline": records(state.Interval, TIMELINE_INTERVALS if timeline else 0),
        }
        self.run = self.arrays["run"][0]

    def flush_l2(self) -> None:
        self.arrays["l2_tags"].fill(EMPTY)
        self.run["accesses"] = 0  # replacement goes by this count, and must not remember earlier kernels

    def start(self, kernel: Kernel, warm_code: bool = False) -> None:
        """Make ready to run `kernel`. L1 starts empty, as on hardware; L2 keeps what it holds."""
        gpu, launch, arrays = self.gpu, kernel.launch, self.arrays
        self.kernel, self.occupancy = kernel, occupancy(launch, gpu)
        l1_sets = cache_sets(self.occupancy.l1_bytes, gpu.l1.ways)
        key = (kernel.program, launch.architecture, l1_sets > 0)
        if (decoded := self._decoded.get(key)) is None:
            decoded = self._decoded[key] = decode(kernel.program, gpu, launch.architecture, l1_sets > 0)
        self.decoded = decoded = with_scalar_unit(decoded, kernel, gpu)

        now = max(self.run["end"], self.run["cycle"]) + QUANTUM
        accesses = self.run["accesses"]
        arrays["run"].view(np.uint8).fill(0)
        run, config = self.run, self._config
        config["l1_sets"], config["warps_per_block"] = l1_sets, launch.warps_per_block
        config["registers"] = decoded.scoreboard_entries
        config["fetch_groups"] = decoded.ops["fetch_group"].max(initial=0) + 1
        run["config"], run["accesses"], run["sample_cycles"] = config, accesses, QUANTUM
        run["cycle"] = run["start"] = run["end"] = run["progress"] = now
        if warm_code:
            run["config"]["fetch_miss"] = run["config"]["constant_miss"] = 0
        for name in ("slices", "channels", "open_rows"):
            arrays[name].fill(0)

        sm_count = min(gpu.sm.count, launch.blocks)
        slots = self.occupancy.blocks * launch.warps_per_block
        self._reset_sms(sm_count, slots)
        arrays["l1_tags"][: sm_count * l1_sets * gpu.l1.ways] = EMPTY
        self.wave_blocks = run["vacancies"] = sm_count * self.occupancy.blocks
        vacancies = arrays["vacancies"][: self.wave_blocks]
        vacancies["block"], vacancies["sm"] = np.divmod(np.arange(self.wave_blocks), sm_count)
        vacancies["cycle"] = now
        arrays["ops"], arrays["operands"] = decoded.ops, decoded.operands
        arrays["profile"] = records(state.Profile, len(decoded.ops))
        arrays["scoreboard"] = np.empty(sm_count * slots * decoded.scoreboard_entries, np.int64)
        arrays["fetched"] = np.zeros(sm_count * config["fetch_groups"], np.int64)
        self.window = Window(kernel.chunks(), launch.warps_per_block, self.wave_blocks)
        self.slide_window()

    def _reset_sms(self, count: int, slots: int) -> None:
        schedulers = self.gpu.issue.schedulers
        sms = self.sms = self.arrays["sms"][:count]
        sms.view(np.uint8).fill(0)
        self.arrays["sm_wake"].fill(NEVER)
        public = sms["public"]
        public["index"], public["schedulers"], public["slots"] = np.arange(count), schedulers, slots
        sms["next_arrival"] = sms["schedulers"]["wake"] = sms["schedulers"]["far_wake"] = NEVER
        sms["scheduler_of"] = np.arange(MAX_WARPS) % schedulers
        self.model_records = {
            "scheduler": np.tile(self.models["scheduler"].initial, (count, schedulers)),
            "mshr": np.tile(self.models["mshr"].initial, count),
        }
        self.model_records["scheduler"]["index"] = np.arange(schedulers)
        sms["schedulers"]["model"][:, :schedulers] = _addresses(self.model_records["scheduler"])
        sms["mshr_model"] = _addresses(self.model_records["mshr"])

    def slide_window(self) -> None:
        trace_arrays, self.run["next_block"] = self.window.slide(self.sms)
        self.arrays |= trace_arrays
        self.arrays["footprints"]["key"] = 0  # they are remembered by position in the window
        self.run["window_blocks"] = len(trace_arrays["block_indices"])
        self.run["more_blocks"] = self.window.has_more

    @property
    def instructions(self) -> int:
        return int(self.run["counts"]["warp_instructions"])

    def step(self, instructions: int) -> int:
        """One call of the compiled loop. Returns RUNNING, FINISHED or NEEDS_BLOCKS."""
        try:
            advance(Machine(**self.arrays), min(instructions, _SLICE_INSTRUCTIONS), _SLICE_QUANTA)
        except Exception as error:
            if not self.run["in_hook"]:
                raise
            raise explain_exception(self, error) from error
        status = int(self.run["status"])
        if status >= state.DEADLOCK:
            raise explain_status(self, status)
        return status

    def finish(self) -> None:
        while (status := self.step(_SLICE_INSTRUCTIONS)) != state.FINISHED:
            if status == state.NEEDS_BLOCKS:
                self.slide_window()
            self.on_progress(self.instructions)
