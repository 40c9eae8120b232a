"""The length that a classic NetCDF file's header promises. The NetCDF library would read a missing end as zeros."""

import math
import os
from typing import BinaryIO, NamedTuple

_TYPE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 8}


class _Variable(NamedTuple):
    """`size` is in bytes: of the whole variable or, if it grows by records, of its part of one record."""

    begin: int
    size: int
    has_records: bool


def is_whole(file: BinaryIO) -> bool:
    """Whether the file, in the format CDF-1, CDF-2 or CDF-5, holds its whole header and all the data listed there."""
    try:
        header = _Header(file)
        return header.data_end() <= header.file_size
    except (EOFError, LookupError):
        return False


def _padded(size: int) -> int:
    return math.ceil(size / 4) * 4


class _Header:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.file_size = file.seek(0, os.SEEK_END)
        file.seek(len(b"CDF"))
        version = self._number(1)
        self._count_bytes = 8 if version == 5 else 4
        self._offset_bytes = 4 if version == 1 else 8
        self._records = self._count()
        self._dimensions = [self._dimension() for _ in self._list()]
        self._skip_attributes()
        self._variables = [self._variable() for _ in self._list()]

    def data_end(self) -> int:
        ends = [variable.begin + variable.size for variable in self._variables if not variable.has_records]
        growing = [variable for variable in self._variables if variable.has_records]
        is_streamed = self._records == 256**self._count_bytes - 1  # Such a file does not count its records.
        if growing and self._records and not is_streamed:
            # The records of a single variable are not padded.
            record = growing[0].size if len(growing) == 1 else sum(_padded(variable.size) for variable in growing)
            ends += [variable.begin + (self._records - 1) * record + variable.size for variable in growing]
        return max(ends, default=0)

    def _dimension(self) -> int:
        """Its length, which is 0 for the dimension of records."""
        self._skip_name()
        return self._count()

    def _variable(self) -> _Variable:
        self._skip_name()
        shape = [self._dimensions[self._count()] for _ in range(self._count())]
        self._skip_attributes()
        cell = _TYPE_BYTES[self._number(4)]
        self._count()  # The stated size, which is wrong for large variables.
        cells = math.prod(length for length in shape if length)
        return _Variable(self._number(self._offset_bytes), cells * cell, has_records=0 in shape)

    def _skip_attributes(self) -> None:
        for _ in self._list():
            self._skip_name()
            cell = _TYPE_BYTES[self._number(4)]
            self._skip(cell * self._count())

    def _list(self) -> range:
        self._number(4)  # The tag, which says what is listed.
        return range(self._count())

    def _skip_name(self) -> None:
        self._skip(self._count())

    def _skip(self, size: int) -> None:
        if size > self.file_size:
            raise EOFError
        self._file.seek(_padded(size), os.SEEK_CUR)

    def _count(self) -> int:
        return self._number(self._count_bytes)

    def _number(self, size: int) -> int:
        data = self._file.read(size)
        if len(data) < size:
            raise EOFError
        return int.from_bytes(data, "big")
