"""An intrinsic for the dot products of one int8 vector with eight queries, in SIMD registers.

Auto-vectorization reduces the lanes of each product separately, which costs more than the
multiplications. The IR here is portable: it names no processor's instructions.
"""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANE_COUNT = 32  # vectors are padded to a multiple of this
QUERY_BATCH_SIZE = 8

_INT8 = ir.IntType(8)
_INT16 = ir.IntType(16)
_INT32 = ir.IntType(32)
_FLOAT = ir.FloatType()


def _select_lanes(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    """Emit the vector of `lanes` from the concatenation of `first` and `second`."""
    indexes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(indexes))(indexes))


def _add_adjacent_lanes(builder: Any, first: Any, second: Any, lane_count: int) -> Any:
    """Emit lane 0 + 1, 2 + 3, ... for `lane_count` lanes of `first` and `second` concatenated."""
    even = _select_lanes(builder, first, second, range(0, lane_count, 2))
    odd = _select_lanes(builder, first, second, range(1, lane_count, 2))
    return builder.add(even, odd)


def _get_vector_pointer(builder: Any, array: Any, offset: Any, lane_type: Any, count: int) -> Any:
    """Emit a pointer to the `count` elements of `array` from the flat index `offset`."""
    pointer_type = ir.VectorType(lane_type, count).as_pointer()
    return builder.bitcast(builder.gep(array.data, [offset]), pointer_type)


def _generate_dot_products(builder: Any, values: Any, queries: Any, row: Any) -> Any:
    """Emit `queries @ values[row]`, as QUERY_BATCH_SIZE int32 lanes."""
    width = builder.extract_value(values.shape, 1)
    index_type = row.type
    product_type = ir.VectorType(_INT32, LANE_COUNT)
    sum_lane_count = LANE_COUNT // 2
    accumulators = [
        cgutils.alloca_once_value(builder, ir.VectorType(_INT32, sum_lane_count)(None))
        for _ in range(QUERY_BATCH_SIZE)
    ]
    with cgutils.for_range(builder, builder.udiv(width, index_type(LANE_COUNT))) as loop:
        axis = builder.mul(loop.index, index_type(LANE_COUNT))
        offset = builder.add(builder.mul(row, width), axis)
        pointer = _get_vector_pointer(builder, values, offset, _INT8, LANE_COUNT)
        row_lanes = builder.sext(builder.load(pointer, align=1), product_type)
        for query, accumulator in enumerate(accumulators):
            offset = builder.add(builder.mul(index_type(query), width), axis)
            pointer = _get_vector_pointer(builder, queries, offset, _INT16, LANE_COUNT)
            query_lanes = builder.sext(builder.load(pointer, align=2), product_type)
            products = builder.mul(row_lanes, query_lanes)
            pair_sums = _add_adjacent_lanes(builder, products, products, LANE_COUNT)
            builder.store(builder.add(builder.load(accumulator), pair_sums), accumulator)
    # Reduce all accumulators together, as a tree, until each query has one lane.
    vectors = [builder.load(accumulator) for accumulator in accumulators]
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [_add_adjacent_lanes(builder, *pair, LANE_COUNT) for pair in pairs]
    return _add_adjacent_lanes(builder, vectors[0], vectors[0], sum_lane_count)


def _generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    *arrays, row, scale = arguments
    values, queries, thresholds, scores = (
        context.make_array(array_type)(context, builder, array)
        for array_type, array in zip(signature.args, arrays, strict=False)
    )
    dot_products = _generate_dot_products(builder, values, queries, row)
    score_type = ir.VectorType(_FLOAT, QUERY_BATCH_SIZE)
    scale_in_first_lane = builder.insert_element(score_type(None), scale, _INT32(0))
    float_products = builder.sitofp(dot_products, score_type)
    scale_lanes = _select_lanes(
        builder, scale_in_first_lane, scale_in_first_lane, [0] * QUERY_BATCH_SIZE
    )
    score_lanes = builder.fmul(float_products, scale_lanes)
    zero = row.type(0)
    pointer = _get_vector_pointer(builder, scores, zero, _FLOAT, QUERY_BATCH_SIZE)
    builder.store(score_lanes, pointer, align=4)
    pointer = _get_vector_pointer(builder, thresholds, zero, _FLOAT, QUERY_BATCH_SIZE)
    comparison = builder.fcmp_ordered(">=", score_lanes, builder.load(pointer, align=4))
    return builder.icmp_unsigned("!=", builder.bitcast(comparison, _INT8), _INT8(0))


def _resolve_signature(
    _: Any, values: Any, queries: Any, thresholds: Any, scores: Any, row: Any, scale: Any
) -> Any:
    arrays = types.int8[:, ::1], types.int16[:, ::1], types.float32[::1], types.float32[::1]
    return types.boolean(*arrays, types.int64, types.float32), _generate_code


# Kernels call `score_query_batch(values, queries, thresholds, scores, row, scale)`. It sets
# `scores` to `queries @ values[row] * scale`, and returns whether any reaches its threshold.
score_query_batch: Any = intrinsic(_resolve_signature)
