from tracekit.models import ADMIT, Mshr, Request, Sm


class Unlimited(Mshr):
    """Admits everything. Its occupancy counts load instructions in flight."""

    def admit(self, sm: Sm, request: Request) -> int:
        self.in_use += request.first
        return ADMIT

    def on_complete(self, sm: Sm, warp: int) -> None:
        self.in_use -= 1
