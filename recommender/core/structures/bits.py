"""A population count intrinsic."""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return builder.ctpop(arguments[0])


def _resolve_signature(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), _generate_code


# Kernels call `count_bits(mask)` for `int.bit_count`, which numba lacks.
count_bits: Any = intrinsic(_resolve_signature)
