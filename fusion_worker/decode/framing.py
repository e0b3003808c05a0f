"""msgpack's framing, for kernels: where a value ends, and how to write a short header."""

import numpy as np

from fusion_worker.compiled import ByteArray, IntArray, load_word, step, store_word

MAX_NESTING = 256
NIL = 0xC0

# What `skip` returns in place of a position.
BROKEN, TOO_DEEP = -1, -2

OTHER, TEXT, ARRAY, MAP, _UNUSED = range(5)


def _layouts() -> IntArray:
    """For each tag: its kind, the width of the size that follows it, and what to add to that size."""
    layouts = np.zeros((256, 3), np.int64)
    layouts[0x80:0x90] = [(MAP, 0, size) for size in range(16)]
    layouts[0x90:0xA0] = [(ARRAY, 0, size) for size in range(16)]
    layouts[0xA0:0xC0] = [(TEXT, 0, size) for size in range(32)]
    layouts[0xC1] = (_UNUSED, 0, 0)
    layouts[0xC4:0xCA] = [(OTHER, width, type_bytes) for type_bytes in (0, 1) for width in (1, 2, 4)]
    layouts[0xCA:0xD9, 2] = (4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17)
    layouts[0xD9:0xDC] = [(TEXT, width, 0) for width in (1, 2, 4)]
    layouts[0xDC:0xE0] = [(kind, width, 0) for kind in (ARRAY, MAP) for width in (2, 4)]
    return layouts


_LAYOUTS = _layouts()


@step
def leading(data: ByteArray, at: int, size: int) -> np.uint64:
    """The number in 1 to 8 bytes."""
    return load_word(data, at) >> np.uint64(64 - 8 * size)


@step
def read_head(data: ByteArray, at: int) -> tuple[int, int, int]:
    """A value's kind, its size in items or else in bytes, and where those start."""
    tag = leading(data, at, 1)
    kind, width, size = _LAYOUTS[tag, 0], _LAYOUTS[tag, 1], _LAYOUTS[tag, 2]
    if width:
        size += np.int64(leading(data, at + 1, width))
    return kind, size, at + 1 + width


@step
def skip(data: ByteArray, at: int, end: int, stack: IntArray) -> int:
    """Where the value at `at` ends. It may nest as many levels as `stack` is long."""
    depth, left = 0, 1
    while left or depth:
        if not left:
            depth -= 1
            left = stack[depth]
            continue
        kind, size, at = read_head(data, at)
        left -= 1
        if kind in (ARRAY, MAP):
            if depth == len(stack):
                return TOO_DEEP
            stack[depth], left = left, size * 2 if kind == MAP else size
            depth += 1
        else:
            at += size
        if at > end or kind == _UNUSED:
            return BROKEN
    return at


@step
def put(out: ByteArray, at: int, tag: int, number: int, size: int) -> int:
    """A tag, then a number in `size` bytes. The word's other bytes are overwritten too."""
    store_word(out, at, np.uint64(tag) << np.uint64(56) | np.uint64(number) << np.uint64(56 - 8 * size))
    return at + 1 + size


@step
def copy(data: ByteArray, start: int, end: int, out: ByteArray, at: int) -> int:
    """Up to seven bytes after the copy are overwritten too."""
    while start < end:
        store_word(out, at, load_word(data, start))
        start, at = start + 8, at + 8
    return at - (start - end)
