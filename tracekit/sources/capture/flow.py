"""The control-flow graph of a kernel and its callees, as the recorded events see it.

Instructions are named by their index in the functions' listings, laid end to end.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Sequence
from enum import IntEnum

from tracekit.sources.sass import Function
from tracekit.trace.opcodes import mnemonic
from tracekit.trace.program import Instruction

# A distance counts instructions, then trips round a loop, then steps that the evidence speaks against.
ROUND, UNLIKELY = 1 << 24, 1 << 40
_RECONVERGING = ("BSYNC", "WARPSYNC", "BAR")


class Role(IntEnum):
    PLAIN = 0
    BRANCH = 1
    JOIN = 2  # lanes wait here for the rest of the warp
    CALL = 3
    RETURN = 4
    EXIT = 5


def _role(instruction: Instruction, jumps: bool, observed: bool) -> Role:
    name = mnemonic(instruction.opcode)
    if name == "CALL" and observed:
        return Role.CALL
    if jumps or name in ("BRA", "BRX", "BRXU", "JMP", "JMX", "JMXU"):
        return Role.BRANCH
    if name in _RECONVERGING:
        return Role.JOIN
    return {"RET": Role.RETURN, "EXIT": Role.EXIT}.get(name, Role.PLAIN)


def always_raises(instruction: Instruction) -> bool:
    """Whether the instruction raises an event whenever a lane passes its guard."""
    return instruction.width > 0 or mnemonic(instruction.opcode) in ("BAR", "EXIT", "RET", "SHFL")


class Flow:
    def __init__(self, functions: Sequence[Function], observed: Collection[int]) -> None:
        self.program = [i._replace(function=n) for n, f in enumerate(functions) for i in f.instructions]
        self.observed = frozenset(observed)
        index = {(i.function, i.pc): node for node, i in enumerate(self.program)}
        self.entries = [index[number, f.instructions[0].pc] for number, f in enumerate(functions)]
        self.targets = {
            index[number, pc]: [index[number, target] for target in targets if (number, target) in index]
            for number, function in enumerate(functions)
            for pc, targets in function.targets.items()
            if not self.program[index[number, pc]].opcode.startswith("CALL.ABS")
        }
        self.roles = [_role(i, n in self.targets, n in self.observed) for n, i in enumerate(self.program)]
        self.successors = [self._successors(node) for node in range(len(self.program))]
        self.predecessors: list[list[int]] = [[] for _ in self.program]
        for node, successors in enumerate(self.successors):
            for successor in successors:
                self.predecessors[successor].append(node)
        # For each instruction, the next one at which a walk has something to do.
        self.stops = list(range(len(self.program)))
        for node in reversed(self.stops):
            if self.roles[node] == Role.PLAIN and node not in self.observed and self.successors[node]:
                self.stops[node] = self.stops[node + 1]

        self.back_edges = self._back_edges()
        self.in_loop: set[int] = set()
        self.stays: dict[int, tuple[int, int]] = {}  # a branch that can leave a loop: its way on, the loop
        self._find_loops()
        # Edges that no warp seems to have taken. Counts give a better set.
        self.unused = {
            (node, successor)
            for node, instruction in enumerate(self.program)
            if always_raises(instruction) and not instruction.guard and node not in self.observed
            for successor in self.successors[node]
        }
        self._distances: dict[int, dict[int, int]] = {}

    def _successors(self, node: int) -> list[int]:
        """Within one function: a call leads to its return address. The next instruction comes first."""
        instruction, role = self.program[node], self.roles[node]
        is_last = node + 1 == len(self.program) or node + 1 in self.entries
        onward = [] if is_last else [node + 1]
        if role == Role.BRANCH:
            tests = instruction.guard or (
                instruction.opcode.startswith("BRA") and "," in (instruction.operands or "")
            )
            return list(dict.fromkeys((onward if tests else []) + self.targets.get(node, [])))
        return [] if role in (Role.RETURN, Role.EXIT) and not instruction.guard else onward

    def _back_edges(self) -> set[tuple[int, int]]:
        called = [targets[0] for n, targets in self.targets.items() if self.roles[n] == Role.CALL and targets]
        edges, seen, on_path = set(), set(), set()
        for entry in (*self.entries, *called):
            path = [] if entry in seen else [(entry, iter(self.successors[entry]))]
            while path:
                node, remaining = path[-1]
                seen.add(node)
                on_path.add(node)
                successor = next(remaining, None)
                if successor is None:
                    on_path.remove(path.pop()[0])
                elif successor in on_path:
                    edges.add((node, successor))
                elif successor not in seen:
                    path.append((successor, iter(self.successors[successor])))
        return edges

    def _find_loops(self) -> None:
        bodies: dict[int, set[int]] = defaultdict(set)
        for tail, head in sorted(self.back_edges):
            body, pending = bodies[head], [tail]
            body.add(head)
            while pending:
                if (node := pending.pop()) not in body:
                    body.add(node)
                    pending += self.predecessors[node]
        for head, body in sorted(bodies.items(), key=lambda loop: -len(loop[1])):  # inner loops win
            self.in_loop |= body
            for node in body:
                inside = [successor for successor in self.successors[node] if successor in body]
                if len(self.successors[node]) == 2 and len(inside) == 1:
                    self.stays[node] = inside[0], head

    def _cost(self, node: int, successor: int) -> int:
        return (
            1 + ROUND * ((node, successor) in self.back_edges) + UNLIKELY * ((node, successor) in self.unused)
        )

    def distances(self, event: int) -> dict[int, int]:
        """How far `event` is from each instruction that can reach it without raising another event."""
        if event not in self._distances:
            found: dict[int, int] = {}
            pending = [(0, event)]
            while pending:
                distance, node = heapq.heappop(pending)
                if node in found:
                    continue
                found[node] = distance
                for before in self.predecessors[node]:
                    if before not in self.observed or self.program[before].guard:
                        heapq.heappush(pending, (distance + self._cost(before, node), before))
            self._distances[event] = found
        return self._distances[event]

    def entry_before(self, event: int) -> int:
        """The start of the function in which `event` is the first."""
        starts = (
            node for node in self.distances(event) if node in self.entries or not self.predecessors[node]
        )
        return next(starts, event)

    def ways(self, branch: int, event: int) -> tuple[int, ...]:
        """The successors of `branch` by which a lane may have gone to `event`, nearest first."""
        distances = self.distances(event)
        ranked = sorted(
            (distances[way] + self._cost(branch, way), way)
            for way in self.successors[branch]
            if way in distances
        )
        # A lane that could raise its event now or a trip later is taken to raise it now. Only the
        # branches that leave a loop decide how many trips there are.
        unit = UNLIKELY if branch in self.stays else ROUND
        return tuple(way for distance, way in ranked if distance // unit == ranked[0][0] // unit)
