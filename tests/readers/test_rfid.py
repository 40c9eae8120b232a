import json

import pytest

from cerlab.core.errors import DataError
from cerlab.readers import read_rfid


def test_a_reader_log_is_sorted_and_keeps_repeats_and_zeros(saved):
    log = "// Timestamp, EPC, Antenna, RSSI\n" + "".join(
        f"2024-03-15T10:00:0{second}+01:00, 0000E20{second}, 2, -61 dBm\n" for second in (3, 1, 1)
    )
    reads = read_rfid(saved(log))
    assert reads.columns == ["time", "tag", "antenna", "rssi"]
    assert reads.drop("time").rows() == [("0000E201", 2, -61), ("0000E201", 2, -61), ("0000E203", 2, -61)]


def test_tags_that_a_spreadsheet_rounded(saved):
    with pytest.raises(DataError, match="rounded the ids in 'epc'"):
        read_rfid(saved("time,epc\n1,3.00833E+23\n"))


def test_epcis_gives_a_row_for_each_object(saved):
    events = [
        {"type": "AggregationEvent", "parentID": "pallet", "childEPCs": ["a", "b"], "readPoint": {"id": "dock"}},
        {"type": "ObjectEvent", "quantityList": [{"epcClass": "flour", "quantity": 200}]},
    ]
    events = [event | {"eventTime": "2024-03-15T10:00:00-06:00"} for event in events]
    reads = read_rfid(saved(json.dumps({"epcisBody": {"eventList": events}})))
    assert reads["time"].dt.hour().to_list() == [16] * 3
    assert reads.select("tag", "reader", "parentID", "quantity").rows() == [
        ("a", "dock", "pallet", None),
        ("b", "dock", "pallet", None),
        ("flour", None, None, 200),
    ]
