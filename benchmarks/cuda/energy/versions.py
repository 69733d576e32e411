"""The versions of the two n-body codes, and those that the study covers."""

from typing import NamedTuple

# In the order of their bits in nbody.h.
SWITCHES = {
    "nb": ("ftz", "rsqrt", "const", "peel", "shmem", "unroll"),
    "bh": ("ftz", "rsqrt", "sort", "vola", "vote", "warp"),
}
BODIES = {"nb": (4000, 30_000, 100_000), "bh": (4000, 50_000, 500_000)}
# A quarter of the 64 that keeps each switch clear of every pair's interaction (E = ABC, F = BCD).
QUARTER = [low | (low & 7).bit_count() % 2 << 4 | (low & 14).bit_count() % 2 << 5 for low in range(16)]


class Version(NamedTuple):
    code: str
    bodies: int
    precision: str
    bits: int

    @classmethod
    def parse(cls, text: str) -> "Version":
        code, bodies, precision, bits = text.split(":")
        return cls(code, int(bodies), precision, int(bits))

    def __str__(self) -> str:
        return ":".join(map(str, self))

    @property
    def switches(self) -> dict[str, int]:
        return {name: self.bits >> place & 1 for place, name in enumerate(SWITCHES[self.code])}


def everything() -> list[Version]:
    return [Version(code, BODIES[code][-1], "single", bits) for code in SWITCHES for bits in range(64)]


def subset() -> list[Version]:
    inputs = [(code, bodies) for code in SWITCHES for bodies in BODIES[code]]
    return [
        Version(*case, kind, bits) for case in inputs for kind in ("single", "double") for bits in QUARTER
    ]


def captured() -> list[Version]:
    """Those traced to check the model. A walk for each thread makes a large trace, so most have `warp`."""
    chosen = {"single": (28, 35, 37, 57, 63), "double": (13, 40, 50)}
    return [
        Version(code, BODIES[code][0], precision, bits)
        for code in SWITCHES
        for precision, each in chosen.items()
        for bits in each
    ]
