"""Which times the records of a feed bear out."""

import json
import time

import numpy as np
import polars as pl
import pytest

from cerlab.core.feeds import Front
from cerlab.core.time import Clock

HOUR, WEEKEND, YEAR_2099 = 3600, 200_000, 4_070_000_000
TIMESTAMPS = Clock(pl.Datetime("ms", "UTC"))


def fronts(*batches, clock=TIMESTAMPS):
    """The front's time after each batch of (sender, time), with ten minutes' tolerance and a checkpoint between."""
    front, times = Front(), []
    for batch in batches:
        senders, ticks = zip(*(batch if isinstance(batch, list) else [batch]), strict=True)
        front = front.heard(np.array(ticks) * clock.per_unit, clock, 600 * clock.per_unit, int, pl.Series(senders))
        front = Front.from_json(json.loads(json.dumps(front.to_json())))
        times.append(front.time and front.time // clock.per_unit)
    return times


def steady(senders, start, end, pace=60):
    """The sender "f" is two hours ahead."""
    return [(name, tick + 2 * HOUR * (name == "f")) for tick in range(start, end, pace) for name in senders]


@pytest.mark.parametrize("ahead", [YEAR_2099, 2 * HOUR])
def test_a_lone_record_ahead_moves_nothing(ahead):
    assert fronts(steady("a", -600, 300), ("a", ahead), ("a", 300)) == [240, 240, 300]


def test_a_first_record_from_the_future_moves_nothing():
    assert fronts(("a", YEAR_2099), ("b", 0), ("a", 60)) == [None, None, 60]


def test_a_fast_tracker_that_is_the_only_one_heard_at_first_moves_nothing():
    assert fronts(*steady("f", 0, 120, pace=20), ("a", 110), ("b", 115))[-3:] == [None, 110, 115]


def test_a_lone_sender_is_believed_once_others_have_had_time_to_be_heard():
    assert fronts(*steady("a", 0, 600))[-2:] == [None, 540]
    assert fronts(*steady("a", 0, 32, pace=1))[-2:] == [None, 31]
    assert fronts(*steady("a", 0, 1200, pace=300))[-2:] == [None, 900]


def test_a_record_ahead_in_a_lone_senders_first_batch_moves_nothing():
    assert fronts([*steady("a", 0, 600), ("a", 2 * HOUR)]) == [540]


def test_a_first_record_that_agrees_with_this_machines_clock_counts_at_once():
    now = int(time.time())
    assert fronts(("a", now - 5)) == [now - 5]


def test_a_record_from_2099_does_not_second_a_fast_tracker():
    assert fronts(steady("ab", 0, 300), *steady("f", 300, 480), ("a", YEAR_2099), ("f", 2 * HOUR + 480))[-1] == 240


def test_no_number_of_records_leads_years_into_the_future():
    assert fronts(steady("a", -600, 300), steady("a", YEAR_2099, YEAR_2099 + HOUR)) == [240, 240]


def test_plain_numbers_may_jump_past_any_date():
    assert fronts(steady("a", -600, 300), steady("a", 10**12, 10**12 + 1200), clock=Clock()) == [240, 10**12 + 1140]


def test_a_few_numbers_that_are_very_far_off_are_no_jump():
    far_off = steady("a", YEAR_2099, YEAR_2099 + 300)
    assert fronts(steady("a", -600, 300), far_off, ("a", 300), clock=Clock()) == [240, 240, 300]


def test_the_third_record_bears_out_a_jump():
    assert fronts(steady("a", -600, 300), *steady("a", WEEKEND, WEEKEND + 180))[1:] == [240, 240, WEEKEND + 120]


def test_one_of_several_senders_leads_on_alone_only_after_a_while():
    times = fronts(steady("abc", 0, 300), *steady("a", WEEKEND, WEEKEND + 720))
    assert times[-2:] == [240, WEEKEND + 660]


def test_a_fast_tracker_moves_nothing_however_often_it_sends():
    assert fronts(steady("ab", 0, 300), *steady("f", 300, 360, pace=5), ("a", 360))[-2:] == [240, 360]


def test_a_fast_tracker_moves_nothing_once_the_others_have_reached_its_first_records():
    assert fronts(*(steady("fab", start, start + 600) for start in range(0, 3 * HOUR, 600)))[-1] == 3 * HOUR - 60


def test_a_fast_tracker_moves_nothing_in_a_long_backlog():
    assert fronts(steady("abf", 0, 5 * HOUR)) == [5 * HOUR - 60]


def test_a_fast_tracker_does_not_lead_the_clock_through_the_night():
    evening = [steady("abf", start, start + 600) for start in range(0, HOUR, 600)]
    times = fronts(*evening, steady("f", HOUR, 9 * HOUR), steady("abf", 9 * HOUR, 9 * HOUR + 180))
    assert times[-2:] == [HOUR - 60, 9 * HOUR + 120]


def test_a_slow_feed_is_followed_at_its_own_pace():
    times = fronts(*steady("a", 0, 6 * HOUR, HOUR), ("a", 8 * HOUR))
    assert times[2:] == [hours * HOUR for hours in (2, 3, 4, 5, 8)]


def test_a_large_batch_with_gaps_is_followed_without_writing_out_its_records():
    times, written = np.random.default_rng(0).exponential(1000, 20_000).cumsum().astype(np.int64), []
    front = Front()
    for batch in np.split(times, 4):
        front = front.heard(batch, TIMESTAMPS, 0, written.append)
        assert front.time >= batch[-3]
    assert len(written) <= 2 * 4


def test_the_report_has_each_held_record_as_it_was_when_it_came():
    front, records = Front(), [{"name": name, "time": tick} for name, tick in steady("abf", 0, 180)]
    for batch in records[:6], records[6:]:
        given = pl.DataFrame(batch)
        front = front.heard(given["time"].to_numpy(), Clock(), 600, batch.__getitem__, given["name"])
    ahead = [dict(record) for record in records[2::3]]
    records[-1].clear()
    assert list(map(json.loads, front.records)) == ahead
    assert list(map(json.loads, front.reaching(2 * HOUR, Clock()).records)) == ahead[1:]


def test_a_fleet_that_reports_in_turns_bears_out_a_jump_within_one_batch():
    vans = [str(number) for number in range(2000)]
    assert fronts(steady(vans, 0, 180) + steady(vans, WEEKEND, WEEKEND + 180)) == [WEEKEND + 120]
