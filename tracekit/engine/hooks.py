"""Calls plug-ins by address, so that the compiled engine is the same whatever the models are."""

from collections.abc import Callable
from typing import Any, cast

from numba.core import cgutils, types
from numba.extending import intrinsic

from tracekit.engine.worker import Worker
from tracekit.native import inline


class Hooks:
    """The address of each hook's native code; 0 where the model has none."""

    scheduler_pick: int
    scheduler_on_start: int
    scheduler_on_exit: int
    scheduler_on_issue: int
    scheduler_on_hit: int
    scheduler_on_miss: int
    scheduler_on_fill: int
    scheduler_on_eviction: int
    scheduler_on_barrier: int
    mshr_admit: int
    mshr_on_fill: int
    mshr_on_complete: int


def _caller(result: Any) -> Any:
    @intrinsic
    def call(typing_context: Any, address: Any, record: Any, arguments: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            # Numba passes any record as a bare pointer, so the model's own layout need not be known here.
            argument_types = (types.voidptr, *arguments)
            function_type = context.call_conv.get_function_type(result, argument_types)
            function = builder.inttoptr(values[0], function_type.as_pointer())
            passed = [
                builder.inttoptr(values[1], cgutils.voidptr_t),
                *cgutils.unpack_tuple(builder, values[2]),
            ]
            status, returned = context.call_conv.call_function(
                builder, function, result, argument_types, passed
            )
            with cgutils.if_unlikely(builder, status.is_error):
                context.call_conv.return_status_propagate(builder, status)
            return returned

        return result(types.int64, types.int64, arguments), emit

    return call


@intrinsic
def _first_field(typing_context: Any, record: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(values[0], context.get_value_type(types.int64).as_pointer()))

    return types.int64(types.int64), emit


_ask, _tell = _caller(types.int64), _caller(types.none)
# Reads `Scheduler.idle_until` or `Mshr.in_use` from a model's record.
first_field = cast(Callable[[int], int], _first_field)


@inline
def ask(worker: Worker, hook: int, record: int, arguments: tuple[Any, ...]) -> int:
    worker.in_hook = hook
    answer: int = _ask(hook, record, arguments)
    worker.in_hook = 0
    return answer


@inline
def tell(worker: Worker, hook: int, record: int, arguments: tuple[Any, ...]) -> None:
    if hook:
        worker.in_hook = hook
        _tell(hook, record, arguments)
        worker.in_hook = 0
