from tracekit.models import ADMIT, FULL, Mshr, Request, Sm, counter, parameter


class PendingRequestTable(Mshr):
    """Kepler's pending request table: an entry for each load instruction, however many lines it misses."""

    entries: int = parameter(44, "load instructions in flight", minimum=1)
    refusals: int = counter("offers that found the table full")

    def admit(self, sm: Sm, request: Request) -> int:
        if request.first:
            if self.in_use == self.entries:
                self.refusals += 1
                return FULL
            self.in_use += 1
        return ADMIT

    def on_complete(self, sm: Sm, warp: int) -> None:
        self.in_use -= 1
