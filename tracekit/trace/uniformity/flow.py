"""The control-flow graph of the code that ran, and where the lanes that a branch parts meet again."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

import networkx as nx
import numpy as np

from tracekit.trace.opcodes import mnemonic, opcode_class
from tracekit.trace.program import Program
from tracekit.trace.uniformity.observed import Observed

Edge = tuple[int, int]

_CALLS, _DIRECT = ("CALL", "CAL", "JCAL"), ("BRA", "JMP", "CALL", "CAL")
_ENDS, _WAITS = ("EXIT", "KILL"), ("BSYNC", "WARPSYNC")
_OUTSIDE = -1


def thread_edges(program: Program, observed: Observed) -> set[Edge]:
    """Where one thread may go, by the listing. A warp's own order is no guide: it runs both sides in turn."""
    ran = sorted(np.flatnonzero(observed.seen).tolist(), key=lambda i: (program[i].function, program[i].pc))
    following = {a: b for a, b in pairwise(ran) if program[a].function == program[b].function}
    at = {(program[index].function, program[index].pc): index for index in ran}
    landings = {target for source, target in observed.edges if following.get(source) != target}
    returns = {after for index, after in following.items() if mnemonic(program[index].opcode) in _CALLS}
    edges: set[Edge] = set()
    for index in ran:
        instruction = program[index]
        name, *modifiers = instruction.opcode.split(".")
        targets: Iterable[int | None] = ()
        may_pass = bool(instruction.guard)
        if name in _DIRECT and instruction.immediate is not None and "ABS" not in modifiers:
            targets = [at.get((instruction.function, instruction.immediate))]
            may_pass |= name not in _CALLS and bool(instruction.sources or modifiers)
        elif name == "RET":
            targets = returns
        elif name in _ENDS:
            may_pass |= bool(instruction.sources)
        elif "S" in modifiers or (opcode_class(name) == "branch" and name not in _WAITS):
            targets, may_pass = landings, True
        else:
            may_pass = True
        successors = [*targets, following.get(index) if may_pass else None]
        edges.update((index, successor) for successor in successors if successor is not None)
    return edges


class Flow:
    """`graph` joins basic blocks, each named by its first instruction; `blocks` lists their instructions."""

    def __init__(self, edges: set[Edge], entries: set[int], instructions: Iterable[int]) -> None:
        successors, predecessors = defaultdict(list), defaultdict(list)
        for source, target in sorted(edges):
            successors[source].append(target)
            predecessors[target].append(source)
        leaders = entries | {
            index
            for index in instructions
            if len(before := predecessors[index]) != 1 or len(successors[before[0]]) > 1 or before[0] >= index
        }
        self.blocks: dict[int, list[int]] = {}
        self.graph = nx.DiGraph()
        for leader in sorted(leaders):
            block = self.blocks[leader] = [leader]
            while len(after := successors[block[-1]]) == 1 and after[0] not in leaders:
                block.append(after[0])
            self.graph.add_node(leader)
            self.graph.add_edges_from((leader, successor) for successor in after)

    @cached_property
    def _post_dominators(self) -> dict[int, int]:
        backward = self.graph.reverse()
        backward.add_node(_OUTSIDE)
        backward.add_edges_from((_OUTSIDE, block) for block, exits in self.graph.out_degree if not exits)
        return nx.immediate_dominators(backward, _OUTSIDE)

    def divergence(self, block: int) -> tuple[set[int], set[int]]:
        """The blocks that depend on the branch that ends `block`, and those where its two sides can meet.

        Sides meet wherever disjoint paths from them end. That covers a loop's exit, which lanes reach
        in different trips, but not its head, which those that remain reach together.
        """
        reconvergence = self._post_dominators.get(block)
        sides, region = nx.DiGraph(), set()
        pending = list(self.graph[block])
        for successor in pending:
            nx.add_path(sides, [_OUTSIDE, ("side", successor), successor])
        while pending:
            if (current := pending.pop()) != reconvergence and current not in region:
                region.add(current)
                pending += self.graph[current]
                sides.add_edges_from((current, successor) for successor in self.graph[current])
        dominators = nx.immediate_dominators(sides, _OUTSIDE)
        return region, {
            node for node, above in dominators.items() if above == _OUTSIDE and node in self.blocks
        }
