"""Converts a GPU file's figures into the engine's units."""

from typing import Any

from tracekit.engine.state import LINE_BITS, SECTOR_BYTES, TICKS, UNITS, Config
from tracekit.errors import InputError
from tracekit.gpus import Gpu
from tracekit.native import records


def _ticks(cycles: float) -> int:
    return round(cycles * TICKS)


def cache_sets(size_bytes: int, ways: int) -> int:
    return (size_bytes >> LINE_BITS) // ways


def _check(gpu: Gpu) -> None:
    powers_of_two = {
        "shared.banks": gpu.shared.banks,
        "shared.row_bytes": gpu.shared.row_bytes,
        "l2.interleave_bytes": gpu.l2.interleave_bytes,
        "l2.fetch_bytes": gpu.l2.fetch_bytes,
    }
    for key, value in powers_of_two.items():
        if value & (value - 1):
            raise InputError(f"{gpu.name}: {key} must be a power of two, not {value}")
    if gpu.l2.bytes and gpu.dram.latency_cycles < gpu.l2.latency_cycles:
        raise InputError(
            f"{gpu.name}: dram.latency_cycles ({gpu.dram.latency_cycles}) includes the trip through L2, "
            f"so it cannot be under l2.latency_cycles ({gpu.l2.latency_cycles}); set both"
        )


def configure(gpu: Gpu) -> Any:
    """A `Config` record, less what depends on the kernel and the models."""
    _check(gpu)
    cycles_per_ns = gpu.sm.clock_mhz / 1e3
    ecc = (1 - gpu.energy.ecc_bandwidth_share) ** (gpu.energy.ecc - gpu.energy.reference_ecc)
    channel_bytes_per_cycle = ecc * gpu.dram.peak_gb_per_s / cycles_per_ns / gpu.dram.channels
    l2_latency = min(gpu.l2.latency_cycles, gpu.dram.latency_cycles)
    xor_bits = gpu.l1.index_xor_bits
    values = {
        "schedulers": gpu.issue.schedulers,
        "issue_width": gpu.issue.width,
        "issue_interval": gpu.issue.interval_cycles,
        "private_units": sum(
            1 << UNITS.index(unit) for unit in set(gpu.issue.private_units) - {"load_store"}
        ),
        "taken_branch": gpu.issue.taken_branch_cycles,
        "fetch_miss": gpu.fetch.miss_cycles,
        "constant_miss": gpu.fetch.constant_miss_cycles,
        "block_turnaround": gpu.launch.block_cycles,
        "dispatch_ticks": _ticks(gpu.launch.dispatch_cycles),
        "warp_setup_ticks": _ticks(gpu.launch.warp_cycles),
        "queue_entries": gpu.load_store.queue_entries,
        "access_interval": gpu.load_store.warp_interval_cycles,
        "warp_slowdown": gpu.load_store.warp_slowdown,
        "instruction_ticks": _ticks(gpu.load_store.instruction_cycles),
        "line_ticks": _ticks(gpu.load_store.line_cycles),
        "bypass_line_ticks": _ticks(gpu.load_store.bypass_line_cycles),
        "miss_ticks": _ticks(gpu.load_store.miss_cycles),
        "replays_issue": gpu.load_store.replays_issue,
        "coalesce_lanes": gpu.load_store.coalesce_lanes,
        "coalesce_bytes": gpu.load_store.coalesce_bytes,
        "whole_segments": gpu.load_store.whole_segments,
        "banks": gpu.shared.banks,
        "row_bytes": gpu.shared.row_bytes,
        "l1_ways": gpu.l1.ways,
        "l1_random": gpu.l1.replacement == "random",
        "l2_random": gpu.l2.replacement == "random",
        "l1_latency": gpu.l1.latency_cycles,
        "l1_xor_count": len(xor_bits),
        "l1_xor_bits": xor_bits + (0,) * (8 - len(xor_bits)),
        "l1_sectored": gpu.l1.sectored,
        "l1_banked": gpu.l1.banked,
        "local_write_back": gpu.l1.local_write_back,
        "request_ticks": _ticks(gpu.interconnect.request_cycles),
        "store_ticks": _ticks(gpu.interconnect.store_cycles),
        "write_sector_ticks": _ticks(SECTOR_BYTES / gpu.interconnect.write_bytes_per_cycle),
        "read_sector_ticks": _ticks(SECTOR_BYTES / gpu.interconnect.read_bytes_per_cycle),
        "path_queue_ticks": _ticks(gpu.interconnect.queue_cycles),
        "l2_sets": cache_sets(gpu.l2.bytes // gpu.l2.partitions, gpu.l2.ways),
        "l2_ways": gpu.l2.ways,
        "l2_slices": max(1, gpu.l2.slices // gpu.l2.partitions),
        "l2_interleave_bits": gpu.l2.interleave_bytes.bit_length() - 1 - LINE_BITS,
        "l2_partitions": gpu.l2.partitions,
        "l2_sector_ticks": _ticks(SECTOR_BYTES / gpu.l2.slice_bytes_per_cycle),
        "l2_atomic_ticks": _ticks(gpu.l2.atomic_cycles),
        "l2_request_ticks": _ticks(gpu.l2.request_cycles),
        "l2_same_word_ticks": _ticks(gpu.l2.same_word_cycles),
        "l2_latency": l2_latency,
        "l2_far": gpu.l2.far_cycles,
        "l2_fetch_sectors": gpu.l2.fetch_bytes // SECTOR_BYTES,
        "dram_channels": gpu.dram.channels,
        "dram_read_ticks": _ticks(SECTOR_BYTES / channel_bytes_per_cycle / gpu.dram.read_efficiency),
        "dram_write_ticks": _ticks(SECTOR_BYTES / channel_bytes_per_cycle / gpu.dram.write_efficiency),
        "dram_latency": gpu.dram.latency_cycles - l2_latency,
        "dram_row_lines": (gpu.dram.row_bytes >> LINE_BITS) * gpu.dram.channels,
        "dram_open_rows": gpu.dram.open_rows,
        "dram_activate_ticks": _ticks(gpu.dram.activate_ns * cycles_per_ns),
        "dram_row_miss": round(gpu.dram.row_miss_ns * cycles_per_ns),
        "refresh_interval": max(1, round(gpu.dram.refresh_interval_ns * cycles_per_ns)),
        "refresh_cycles": round(gpu.dram.refresh_ns * cycles_per_ns),
    }
    config = records(Config, 1)
    for name, value in values.items():
        config[name] = value
    return config[0]
