"""What the numba kernels share: the decorators, array types, and word access to byte buffers.

numba's cache notices changes to a kernel's own file only. After editing a function that kernels in
other files call, run `make clean-kernels`.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.int64]
BoolArray: TypeAlias = NDArray[np.bool_]
ByteArray: TypeAlias = NDArray[np.uint8]
WordArray: TypeAlias = NDArray[np.uint64]

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Buffers end in this, so that a whole word can be read or written at their last real byte.
PADDING = bytes(8)


def kernel(function: _Function) -> _Function:
    """Compile a function that is called from Python."""
    try:
        return cast(_Function, numba.njit(cache=True, error_model="numpy")(function))
    except RuntimeError:  # numba found no writable folder for its cache
        return cast(_Function, numba.njit(error_model="numpy")(function))


def step(function: _Function) -> _Function:
    """Compile a part of a kernel that allocates nothing, and so needs no reference counting."""
    return cast(_Function, numba.njit(error_model="numpy", _nrt=False)(function))


def _word_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    """A pointer to `buffer[at : at + 8]`, and whether all of it lies inside the buffer."""
    buffer = context.make_array(signature.args[0])(context, builder, arguments[0])
    at = arguments[1]
    inside = builder.and_(
        builder.icmp_signed(">=", at, at.type(0)),
        builder.icmp_signed("<=", at, builder.sub(buffer.nitems, at.type(8))),
    )
    return builder.bitcast(builder.gep(buffer.data, [at]), ir.IntType(64).as_pointer()), inside


def _load_word(_: Any, buffer: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, inside = _word_pointer(context, builder, signature, arguments)
        word = numba.core.cgutils.alloca_once_value(builder, ir.IntType(64)(0))
        with builder.if_then(inside, likely=True):
            builder.store(builder.bswap(builder.load(pointer, align=1)), word)
        return builder.load(word)

    return numba.uint64(buffer, numba.int64), generate


def _store_word(_: Any, buffer: Any, at: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, inside = _word_pointer(context, builder, signature, arguments)
        with builder.if_then(inside, likely=True):
            builder.store(builder.bswap(arguments[2]), pointer, align=1)
        return context.get_dummy_value()

    return numba.void(buffer, numba.int64, numba.uint64), generate


# Big-endian words at any byte position, on the little-endian machines that numba runs on. Both are
# bounds-checked: outside the buffer a load gives 0 and a store does nothing.
load_word: Callable[[ByteArray, int], np.uint64] = intrinsic(_load_word)
store_word: Callable[[ByteArray, int, np.uint64], None] = intrinsic(_store_word)


@step
def scramble(word: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser (Steele, Lea and Flood). Stored digests and tie orders depend on it."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


def concatenated(parts: Sequence[bytes | memoryview]) -> tuple[ByteArray, IntArray]:
    """One padded buffer for a kernel, and the length of each part in it."""
    lengths = np.fromiter(map(len, parts), np.int64, len(parts))
    return np.frombuffer(b"".join([*parts, PADDING]), np.uint8), lengths
