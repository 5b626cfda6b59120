"""A software prefetch intrinsic, which lets the cache misses of random accesses overlap."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_INT32 = ir.IntType(32)
_BYTE_POINTER = ir.IntType(8).as_pointer()

# Arguments of llvm.prefetch
_READ_ACCESS = _INT32(0)
_HIGH_LOCALITY = _INT32(3)
_DATA_CACHE = _INT32(1)


def _generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    address = builder.bitcast(builder.gep(array.data, [arguments[1]]), _BYTE_POINTER)
    function_type = ir.FunctionType(ir.VoidType(), [_BYTE_POINTER, _INT32, _INT32, _INT32])
    function = builder.module.declare_intrinsic("llvm.prefetch", [_BYTE_POINTER], function_type)
    builder.call(function, [address, _READ_ACCESS, _HIGH_LOCALITY, _DATA_CACHE])
    return context.get_dummy_value()


def _resolve_signature(_: Any, array: Any, index: Any) -> Any:
    return types.none(array, types.int64), _generate_code


# Kernels call `prefetch(array, index)`. It dereferences nothing, so `index` may be out of bounds.
prefetch: Any = intrinsic(_resolve_signature)
