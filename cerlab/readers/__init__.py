"""Users' files to frames.

Each reader takes a path, a pattern, a list of them or a frame, and the hints that its docstring lists.
It warns of what it assumed or left out, and `load_report(frame)` shows everything that it decided.
"""

from cerlab.readers.tables.read import read_gps, read_places, read_rfid, read_table
from cerlab.readers.tables.report import LoadReport, load_report

__all__ = ["LoadReport", "load_report", "read_gps", "read_places", "read_rfid", "read_table"]
