"""What every live feed offers, and the pieces that they share. Their algorithms differ, so there is no base class."""

from cerlab.core.feeds.front import Front
from cerlab.core.feeds.protocol import Feed, Lock, Traits, deliveries, locked, refuse_if_closed
from cerlab.core.feeds.records import (
    KEPT_RECORDS,
    Record,
    Records,
    SetAside,
    Unreadable,
    as_text,
    culprits,
    sift,
    split_by,
    to_table,
    with_ends,
)
from cerlab.core.feeds.sinks import FileSink, Outlet, Sink, json_lines

__all__ = [
    "KEPT_RECORDS",
    "Feed",
    "FileSink",
    "Front",
    "Lock",
    "Outlet",
    "Record",
    "Records",
    "SetAside",
    "Sink",
    "Traits",
    "Unreadable",
    "as_text",
    "culprits",
    "deliveries",
    "json_lines",
    "locked",
    "refuse_if_closed",
    "sift",
    "split_by",
    "to_table",
    "with_ends",
]
