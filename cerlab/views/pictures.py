"""The PNG that a saved notebook keeps of a figure."""

import struct
import subprocess
import sys
import zlib

import vl_convert
from IPython.display import Image

_SHARPNESS = 1.5
_PNG_HEAD, _PNG_TAIL = 33, 12  # The bytes of the signature with the header chunk, and of the closing chunk.
# The converter holds up all threads. From so many characters on that takes longer than to start a process for it.
_LARGE = 500_000
_CONVERT = f"""import sys, vl_convert
sys.stdout.buffer.write(vl_convert.svg_to_png(sys.stdin.buffer.read().decode(), scale={_SHARPNESS}))"""


def picture(svg: str) -> Image:
    """An `svg` as a PNG for a notebook."""
    if len(svg) < _LARGE:
        png = vl_convert.svg_to_png(svg, scale=_SHARPNESS)
    else:
        command = [sys.executable, "-P", "-c", _CONVERT]
        png = subprocess.run(command, input=svg.encode(), capture_output=True, check=True).stdout
    pixels_across = int.from_bytes(png[16:20])
    return Image(_repacked(png), width=round(pixels_across / _SHARPNESS))


def _repacked(png: bytes) -> bytes:
    """The same PNG in half the bytes: the converter compresses for speed, and these are stored in notebooks."""
    at, pixels = 8, b""
    while at < len(png):
        size, kind = struct.unpack_from(">I4s", png, at)
        if kind == b"IDAT":
            pixels += png[at + 8 : at + 8 + size]
        at += size + 12  # The size, the kind and a checksum take four bytes each.
    packed = zlib.compress(zlib.decompress(pixels))
    chunk = len(packed).to_bytes(4) + b"IDAT" + packed + zlib.crc32(b"IDAT" + packed).to_bytes(4)
    return png[:_PNG_HEAD] + chunk + png[-_PNG_TAIL:]
