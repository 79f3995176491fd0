"""NVFP4 scales in the two lossless CSF encodings that vLLM reads.

Each scale is its row's base plus a 4-bit offset. A list of exceptions replaces the scales that
are out of that range.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

_TILE_ROWS, _TILE_COLUMNS, _PAGE_TILES = 128, 4, 32
_BLOCK_ROWS, _BLOCK_COLUMNS = 32, 2


def _decode_slabs(slabs: Bytes, exceptions: NDArray[np.uint32]) -> Bytes:
    """A slab is the bases of 16 rows, and then their offsets."""
    bases = slabs[:, :16].reshape(-1, 1)
    scales = _add(bases, _nibbles(slabs[:, 16:]).reshape(len(bases), -1))
    scales.ravel()[exceptions & 0xFFFFFF] = exceptions >> 24
    return scales


def _decode_tiles(
    bases: Bytes,
    offsets: Bytes,
    page_starts: NDArray[np.uint32],
    block_ends: NDArray[np.uint16],
    exceptions: NDArray[np.uint16],
) -> Bytes:
    """Offsets are in blocks of 32 x 2, which run down each tile of 128 x 4 and then across it."""
    nibbles = _nibbles(offsets).ravel()
    row, column = np.indices((bases.size, nibbles.size // bases.size)).reshape(2, -1)
    tile = row // _TILE_ROWS * -(-(column[-1] + 1) // _TILE_COLUMNS) + column // _TILE_COLUMNS
    block = (
        tile * 8 + column % _TILE_COLUMNS // _BLOCK_COLUMNS * 4 + row % _TILE_ROWS // _BLOCK_ROWS
    )
    order = np.argsort(block, kind="stable")
    in_rows = np.empty_like(nibbles)
    in_rows[order] = nibbles
    scales = _add(bases.reshape(-1, 1), in_rows.reshape(bases.size, -1))

    # Each page lists a zero, and then where each of its blocks' exceptions end.
    _, corners = np.unique(block, return_index=True)
    page = tile[corners] // _PAGE_TILES
    ends = page_starts.ravel()[page].astype(np.int64) // exceptions.itemsize
    ends += block_ends.ravel()[np.arange(len(corners)) + page + 1]
    if ends[-1] != exceptions.size:
        raise ValueError("their index does not match their exceptions")
    corner = corners.repeat(np.diff(ends, prepend=0))
    down, across = np.divmod(exceptions.ravel() & 0xFF, _BLOCK_COLUMNS)
    if np.any(down >= _BLOCK_ROWS):
        raise ValueError("an exception lies outside its block")
    scales[row[corner] + down, column[corner] + across] = exceptions.ravel() >> 8
    return scales


def _nibbles(packed: Bytes) -> Bytes:
    return np.stack([packed & 15, packed >> 4], axis=-1)


def _add(bases: Bytes, offsets: Bytes) -> Bytes:
    if np.any(bases > 240):
        raise ValueError("a row's base is above 240")
    return np.asarray(bases + offsets)


ENCODINGS: dict[Callable[..., Bytes], dict[str, str]] = {
    _decode_slabs: {".nvfp4_csf_fixed": "uint8", ".nvfp4_csf_exceptions": "uint32"},
    _decode_tiles: {
        ".csf32_bases": "uint8",
        ".csf32_codes": "uint8",
        ".csf32_page_bases": "uint32",
        ".csf32_offsets": "uint16",
        ".csf32_exceptions": "uint16",
    },
}
"""For each decoder, the ending and the dtype of the tensors that it takes."""


def decode(streams: dict[str, NDArray[Any]]) -> Bytes:
    """The scale bytes, from tensors by their ending. Raises a `ValueError` if they are damaged."""
    ((decoder, dtypes),) = [each for each in ENCODINGS.items() if each[1].keys() == streams.keys()]
    for ending, dtype in dtypes.items():
        if streams[ending].dtype != dtype:
            raise ValueError(f"{ending[1:]} is {streams[ending].dtype}, not {dtype}")
    try:
        return decoder(*(streams[ending] for ending in dtypes))
    except (IndexError, ZeroDivisionError) as error:
        raise ValueError(str(error)) from None
