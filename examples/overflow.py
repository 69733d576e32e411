"""tracekit replay TRACE --gpu gtx580 --mshr examples/overflow.py:Overflow --set mshr.entries=8"""

from tracekit.models import ADMIT, FULL, Mshr, Request, Sm, counter, parameter, state


class Overflow(Mshr):
    """A few fast entries. Further requests wait in a slower buffer, and their data goes past L1."""

    entries: int = parameter(32, "requests whose data L1 keeps", minimum=1)
    buffer_entries: int = parameter(128, "requests that the buffer holds", minimum=0)
    buffer_cycles: int = parameter(20, "latency that the buffer adds", minimum=0)
    overflows: int = counter("requests that went to the buffer")
    buffered: int = state()

    def admit(self, sm: Sm, request: Request) -> int:
        if self.in_use - self.buffered == self.entries:
            if self.buffered == self.buffer_entries:
                return FULL
            request.bypass, request.delay = True, self.buffer_cycles
            self.buffered += 1
            self.overflows += 1
        self.in_use += 1
        return ADMIT

    def on_fill(self, sm: Sm, request: Request) -> None:
        self.in_use -= 1
        self.buffered -= request.bypass
