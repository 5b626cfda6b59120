"""Writes of array columns, for use inside kernels."""

from collections.abc import Callable
from typing import Any, cast

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from recommender.core.structures.arrays import Floats


def _define_write_column(_typing_context: Any, output: Any, column: Any, values: Any) -> Any:
    """Define `write_column` as an intrinsic: numba cannot index a heterogeneous tuple in a loop."""

    def generate_stores(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        array_value, column_value, tuple_value = arguments
        array = context.make_array(output)(context, builder, array_value)
        for row, value in enumerate(cgutils.unpack_tuple(builder, tuple_value)):
            indexes = [context.get_constant(types.intp, row), column_value]
            pointer = cgutils.get_item_pointer(context, builder, output, array, indexes)
            builder.store(context.cast(builder, value, values[row], output.dtype), pointer)
        return context.get_dummy_value()

    return types.void(output, types.intp, values), generate_stores


# `write_column(output, column, values)` does `output[:, column] = values`, for any numeric types.
# A feature group passes a named tuple, whose fields define both its names and its row order.
write_column = cast(
    "Callable[[Floats, int, tuple[Any, ...]], None]", intrinsic(_define_write_column)
)
