import json
import random

import numpy as np
import polars as pl
import pytest

import tracekit
from tracekit.sources.capture.rebuild import rebuild

ALL, LOW, HIGH = 0xFFFFFFFF, 0x0000FFFF, 0xFFFF0000
ADD, LOAD, STORE = "FADD R0, R0, R1", "LDG.E R0, [R2.64]", "STG.E [R2.64], R0"
SILENT_LOOP = [ADD, "@P0 BRA 0x0", STORE, "EXIT"]


def rows(kernel):
    return tracekit.flat_view([kernel]).collect().with_columns(index=pl.col("pc") // 16)


def loop_counts(trips, warps):
    return [(trips, 32 * trips, 32 * trips, 0), (trips, 32 * trips, 32 * (trips - warps), 0)] + [
        (warps, 32 * warps, 32 * warps, 0)
    ] * 2


def test_lanes_part_and_meet_again(rebuilt):
    lines = ["BSSY B0, 0x60", "@P0 BRA 0x40", LOAD, "BRA 0x50", STORE, "BSYNC B0", "EXIT"]
    result = rebuilt(lines, [[(4, HIGH, 512, 0), (2, LOW, 256, 0), (6, ALL, 0, 0)]])
    found = rows(result.kernel)
    assert found.select("index", "active", "mask").rows() == [
        *[(0, ALL, ALL), (1, ALL, HIGH)],
        *[(4, HIGH, HIGH), (5, HIGH, HIGH)],
        *[(2, LOW, LOW), (3, LOW, LOW), (5, LOW, LOW)],
        (6, ALL, ALL),
    ]
    assert found["addresses"][2].drop_nulls().to_list() == list(range(512 + 64, 512 + 128, 4))
    assert not found["inferred"].any()
    assert result.caveats == []


def test_a_guarded_access_keeps_active_lanes_apart_from_passing_ones(rebuilt):
    lines = [f"@P0 {LOAD}", f"@P1 {STORE}", "@P2 EXIT P3", "EXIT"]
    found = rows(rebuilt(lines, [[(0, LOW, 0, 0), (2, 1, 0, 0), (3, ALL - 1, 0, 0)]]).kernel)
    assert found.select("active", "mask").rows() == [(ALL, LOW), (ALL, 0), (ALL, 1), (ALL - 1, ALL - 1)]


@pytest.mark.parametrize(("trips", "expected"), [(30, [10, 10, 10]), (31, [1, 9, 21])])
def test_a_silent_loop_is_shared_evenly_if_it_can_be_and_else_by_time(rebuilt, trips, expected):
    warps = [[(2, ALL, 0, ticks), (3, ALL, 0, 10)] for ticks in (10, 510, 1210)]
    result = rebuilt(SILENT_LOOP, warps, loop_counts(trips, 3))
    adds = rows(result.kernel).filter(index=0)
    assert adds["block"].value_counts().sort("block")["count"].to_list() == expected
    assert adds["inferred"].sum() == trips - 3
    assert result.caveats == []


def test_without_counts_the_shortest_path_is_taken_and_called_an_estimate(rebuilt):
    result = rebuilt(SILENT_LOOP, [[(2, ALL, 0, 0), (3, ALL, 0, 0)]])
    assert rows(result.kernel).select("index", "inferred").rows() == [
        (0, False),
        (1, False),
        (2, True),
        (3, False),
    ]
    assert "without counts" in result.kernel.launch.notes["caveats"]


def test_counts_from_another_behaviour_are_noticed_and_not_used(rebuilt):
    result = rebuilt(SILENT_LOOP, [[(2, ALL, 0, 0), (3, ALL, 0, 0)]], loop_counts(20, 2))
    assert len(rows(result.kernel)) == 4
    assert "behaved differently on the counting run" in result.caveats[0]


def test_what_is_not_modelled_or_not_recorded_is_named(rebuilt):
    lines = ["UTMALDG.2D [UR8], [UR4]", "TLD.LZ RZ, R0, R0, UR4, 0x0, 1D, 0x1", "BAR.ARV 0x2, 0x120", "EXIT"]
    assert rebuilt(lines, [[(3, ALL, 0, 0)]]).caveats == [
        "uses instructions that the engine does not model: UTMALDG",
        "has accesses whose addresses cannot be recorded: TLD",
    ]


def test_an_event_that_no_path_reaches_is_kept_and_reported(rebuilt):
    result = rebuilt(["BRA 0x20", LOAD, "EXIT"], [[(1, ALL, 0, 0), (2, ALL, 0, 0)]])
    assert rows(result.kernel)["index"].to_list() == [0, 1, 2]
    assert "no path" in result.caveats[-1]


def test_a_warp_without_records_is_refused(rebuilt):
    with pytest.raises(tracekit.InputError, match="1 of its warps left no record"):
        rebuilt(["EXIT"], [[(0, ALL, 0, 0)], []])


class RandomKernel:
    """Nested conditions and loops, and a warp that runs them with random predicates."""

    def __init__(self, seed):
        self.random, self.lines = random.Random(seed), []
        self.tree = self.block(3)
        self.exit = self.line("EXIT")
        self.counts = np.zeros((len(self.lines), 4), int)

    def line(self, text=""):
        self.lines.append(text)
        return len(self.lines) - 1

    def block(self, depth):
        return [self.statement(depth) for _ in range(self.random.randint(1, 3))]

    def statement(self, depth):
        kind = self.random.choice(["add", "load", "guarded", *["if", "do", "while"] * bool(depth)])
        if kind in ("add", "load", "guarded"):
            return kind, self.line({"add": ADD, "load": LOAD, "guarded": f"@P1 {LOAD}"}[kind])
        start = self.line(ADD)
        test = None if kind == "do" else self.line()
        body = [("add", self.line(ADD)), *self.block(depth - 1)]
        back = None if kind == "if" else self.line(f"{'@P0 ' * (kind == 'do')}BRA {16 * (start + 1):#x}")
        join = self.line("BSYNC B0")
        if test:
            self.lines[test] = f"@P0 BRA {16 * join:#x}"
        return kind, start, test, body, back, join, self.random.random() < 0.5

    def execute(self, index, active, passing=None):
        passing = active if passing is None else passing
        is_split = "BRA" in self.lines[index] and passing not in (0, active)
        self.counts[index] += 1, active.bit_count(), passing.bit_count(), is_split
        if passing and ("LDG" in self.lines[index] or index == self.exit):
            self.events.append((index, passing, 128 * len(self.events), 0))
        return passing

    def some(self, lanes, together):
        return lanes * (self.random.random() < 0.5) if together else lanes & self.random.getrandbits(32)

    def run(self, block, lanes):
        for kind, start, *rest in block:
            self.execute(
                start, lanes, self.some(lanes, self.random.random() < 0.5) if kind == "guarded" else None
            )
            if not rest:
                continue
            test, body, back, join, together = rest
            inside, groups = lanes, []
            while inside:
                if test:
                    groups.append(self.execute(test, inside, self.some(inside, together)))
                    inside &= ~groups[-1]
                if inside:
                    self.run(body, inside)
                    going = (
                        self.execute(back, inside, None if test else self.some(inside, together))
                        if back
                        else 0
                    )
                    groups.append(inside & ~going)
                    inside = going
            for group in filter(None, groups):
                self.execute(join, group)

    def warp(self):
        self.events = []
        self.run(self.tree, ALL)
        self.execute(self.exit, ALL)
        return self.events


def test_random_kernels_keep_every_access_and_come_near_their_counts(rebuilt):
    errors = []
    for seed in range(60):
        kernel = RandomKernel(seed)
        warps = [kernel.warp() for _ in range(6)]
        result = rebuilt(kernel.lines, warps, kernel.counts)
        found = rows(result.kernel)
        loads = found.filter(pl.col("opcode") == "LDG.E", pl.col("mask") != 0)
        lane_addresses = loads.select("block", "index", "addresses").explode("addresses").drop_nulls()
        assert sorted(lane_addresses.rows()) == sorted(
            (warp, index, address + 4 * lane)
            for warp, events in enumerate(warps)
            for index, mask, address, _ in events[:-1]
            for lane in range(32)
            if mask >> lane & 1
        ), seed
        errors.append(abs(len(found) / kernel.counts[:, 0].sum() - 1))
        assert (errors[-1] > 0.01) == any("on the counting run" in caveat for caveat in result.caveats), seed
    assert np.median(errors) < 0.005
    assert np.mean(errors) < 0.04


def executions_by_pc(kernel):
    return dict(rows(kernel).filter(function=0)["pc"].value_counts().rows())


def test_recorded_loops_calls_and_switches_match_the_profiler_at_every_instruction(recorded):
    launches = recorded("paths")
    assert [launch.name for launch in launches] == ["collatz", "nested", "calls", "cases"]
    for launch in launches:
        counted = json.loads(launch.path("counts").read_text())["functions"]
        kernel = rebuild(launch, counted=True, notes={}).kernel
        assert executions_by_pc(kernel) == {pc: warps for pc, warps, *_ in counted[0]}
        assert len(rows(kernel)) == sum(row[1] for function in counted for row in function)


def test_a_recorded_kernel_has_its_callees_spaces_lines_and_copies(recorded):
    first, _, calls, _ = (rebuild(launch, counted=True, notes={}).kernel for launch in recorded("paths"))
    assert [(copy.direction, copy.bytes) for copy in first.launch.copies] == [("set", 1 << 24)]
    assert calls.launch.functions == ("calls", "fibonacci", "fetch")
    assert (calls.launch.shared_bytes, calls.launch.registers, calls.launch.block) == (192, 26, (48, 1, 1))
    generic = [instruction for instruction in calls.program if instruction.opcode == "LD.E"]
    assert [(i.space, i.file, i.function) for i in generic] == [
        ("global", "programs.cu", 2),
        ("shared", "programs.cu", 2),
    ]
    assert all(instruction.control for instruction in calls.program)


def test_mandelbrots_long_paths_go_to_the_warps_inside_the_set(recorded):
    [launch] = recorded("mandelbrot")
    view = tracekit.flat_view([rebuild(launch, counted=True, notes={}).kernel])
    lengths = view.group_by("block", "warp").len().sort("block", "warp").collect()["len"].to_numpy()
    assert int(lengths.sum()) == pytest.approx(3_042_979, rel=0.002)

    axis = 3 * np.arange(512) / 512
    points, z, trips = (
        axis - 2 + 1j * (axis[:, None] - 1.5),
        np.zeros((512, 512), complex),
        np.zeros((512, 512)),
    )
    for _ in range(128):
        alive = abs(z) < 2
        z[alive], trips = z[alive] ** 2 + points[alive], trips + alive
    slowest_lane = trips.reshape(64, 8, 16, 32).max(axis=3).transpose(0, 2, 1).ravel()
    assert np.corrcoef(lengths, slowest_lane)[0, 1] > 0.95
