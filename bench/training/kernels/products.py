"""Sums of bfloat16 matrix products, with the AVX-512 instruction that torch's own use.

torch offers one product to a call, on contiguous matrices. A convolution of small maps is hundreds of
products of slices, and the copies cost as much as the arithmetic.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from bench.api import Array
from bench.training.kernels import compiled

ROWS, COLUMNS = 8, 32
"""A tile, which stays in registers. A result must be at least this large."""
_LANES = 16

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
IS_FASTEST = "+avx512bf16" in _FEATURES and "+amx-bf16" not in _FEATURES
"""Whether this CPU has the instruction, and lacks the faster ones that torch would use."""

binding.initialize_native_asmparser()


@compiled
def interleave(stack: Array) -> Array:
    """Each `stack[:, k]` with its rows in pairs, as the instruction reads them. An odd row gets zeros."""
    rows, count, columns = stack.shape
    pairs = np.empty((count, (rows + 1) // 2, columns), np.uint32)
    for row in range(0, rows, 2):
        second, kept = min(row + 1, rows - 1), np.uint32(0xFFFF if row + 1 < rows else 0)
        for matrix in range(count):
            for i in range(columns):
                pairs[matrix, row // 2, i] = stack[row, matrix, i] | (stack[second, matrix, i] & kept) << 16
    return pairs


@compiled
def add_products(left: Array, right: Array, terms: Array, ends: Array, out: Array) -> None:
    """`out[k]` becomes the sum of `left[i] @ right[j]` over the `(i, j)` in `terms[ends[k]:ends[k + 1]]`.

    `left` and `right` hold two values to a uint32, along the axis that a product sums over.
    """
    count, rows, columns = out.shape
    for row in range(0, rows, ROWS):
        top = min(row, rows - ROWS)  # the last tile overlaps the one before
        for column in range(0, columns, COLUMNS):
            side = min(column, columns - COLUMNS)
            for k in range(count):
                _tile(left[:, top:], right[:, :, side:], terms[ends[k] : ends[k + 1]], out[k, top:, side:])


def _type_tile(typing: Any, left: Any, right: Any, terms: Any, out: Any) -> Any:
    return types.void(left, right, terms, out), _emit_tile


_tile: Any = intrinsic(_type_tile)


def _emit_tile(context: Any, code: Any, signature: Any, arguments: Any) -> None:
    """LLVM code for the top left tile of a sum of products. No compiler chooses `vdpbf16ps` by itself."""
    left, right, terms, out = (
        context.make_array(kind)(context, code, value)
        for kind, value in zip(signature.args, arguments, strict=True)
    )
    word, floats = ir.IntType(64), ir.VectorType(ir.FloatType(), _LANES)
    halves = ir.VectorType(ir.IntType(16), _LANES)

    def at(array: Any, kind: Any, *index: Any) -> Any:
        address = array.data
        for axis, place in enumerate(index):
            place = word(place) if isinstance(place, int) else place
            address = cgutils.pointer_add(
                code, address, code.mul(place, code.extract_value(array.strides, axis))
            )
        return code.bitcast(address, kind.as_pointer())

    def instruction(text: str, operands: str, result: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        return code.asm(kind, text, operands, values, side_effect=False)

    lanes = range(0, COLUMNS, _LANES)
    sums = {
        (row, lane): cgutils.alloca_once_value(code, floats(None)) for row in range(ROWS) for lane in lanes
    }
    with cgutils.for_range(code, code.extract_value(terms.shape, 0)) as term:
        i, j = (code.load(at(terms, word, term.index, side)) for side in (0, 1))
        with cgutils.for_range(code, code.extract_value(right.shape, 1)) as pair:
            across = {lane: code.load(at(right, floats, j, pair.index, lane), align=4) for lane in lanes}
            for row in range(ROWS):
                one = code.load(at(left, ir.FloatType(), i, row, pair.index))
                first = code.insert_element(floats(None), one, word(0))
                repeated = code.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _LANES)(None))
                for lane in lanes:
                    values = code.load(sums[row, lane]), repeated, across[lane]
                    code.store(
                        instruction("vdpbf16ps $3, $2, $0", "=v,0,v,v", floats, *values), sums[row, lane]
                    )
    for (row, lane), total in sums.items():
        rounded = instruction("vcvtneps2bf16 $1, $0", "=v,v", halves, code.load(total))
        code.store(rounded, at(out, halves, row, lane), align=2)
