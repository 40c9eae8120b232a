"""Small inputs, and the ranking written as its definition in exact fractions."""

import math
from fractions import Fraction
from itertools import combinations_with_replacement, compress, product

import polars as pl

STAGE = ["event", "importance", "position", "primitive", "weight", "duration"]
READ = ["time", "entity", "primitive", "confidence", "duration", "end"]


def frame(rows, columns):
    rows = [[float(cell) if isinstance(cell, Fraction) else cell for cell in row] for row in rows]
    return pl.DataFrame(rows, columns[: len(rows[0])], orient="row", infer_schema_length=None)


def stages(**events):
    """stages(tea=(importance, {primitive: weight}))"""
    rows = [
        (event, importance, position, *stage)
        for event, (importance, weights) in events.items()
        for position, stage in enumerate(weights.items(), 1)
    ]
    return frame(rows, STAGE)


def reads(*rows):
    return frame(rows, READ)


KITCHEN = stages(
    tea=(1.0, {"cup": 0.1, "kettle": 0.15, "tap": 0.05, "tea box": 0.7}),
    soup=(0.5, {"pan": 0.6, "tap": 0.4}),
)
TEA = reads((1, "Ada", "cup"), (2, "Ada", "kettle"), (3, "Ada", "tap"))


def last_moment(read):
    """A read with no end is an instant, and one whose end is None goes on."""
    return read[0] if len(read) < 6 else math.inf if read[5] is None else read[5]


def as_seen(read, at):
    """A read that lasts has been in use for as long as it has lasted."""
    return (*read[:4], min(last_moment(read), at) - read[0]) if last_moment(read) > read[0] else read


def exact_score(definition, seen, ordered, durations, aggregate):
    def gain(stage, until=None):
        _, importance, _, primitive, weight, expected = stage
        own = [read for read in seen if read[2] == primitive]
        q = max((read[3] for read in own if until in (None, read[0])), default=0)
        share = min(1, Fraction(sum(read[4] for read in own), expected)) if durations and expected else 1
        return importance * weight * q * share

    if not ordered:
        return aggregate(map(gain, definition))
    # Any run of stages in order gives every stage a time, never going back; a stage not read then gains nothing.
    times = sorted({read[0] for read in seen})
    gains = [{time: gain(stage, time) for time in times} for stage in definition]
    runs = combinations_with_replacement(times, len(definition))
    return max(aggregate(at[time] for at, time in zip(gains, run, strict=True)) for run in runs)


def brute_force(
    stage_rows, read_rows, *, k, window, step, per_entity=False, ordered=False, durations=False, score="sum"
):
    aggregate = {"sum": sum, "min": min, "max": max}[score]
    definitions = {}
    for stage in sorted(stage_rows):
        definitions.setdefault(stage[0], []).append(stage)
    times = [time for read in read_rows for time in (read[0], last_moment(read)) if time < math.inf]
    slots = [math.ceil(Fraction(time, step)) for time in times]
    answers = []
    for at in range(min(slots) * step, max(slots) * step + 1, step):
        inside = [as_seen(read, at) for read in read_rows if read[0] <= at and last_moment(read) > at - window]
        entities = sorted({read[1] for read in inside})
        scored = sorted(
            (
                -exact_score(
                    definitions[event], [read for read in inside if read[1] == entity], ordered, durations, aggregate
                ),
                entity,
                event,
            )
            for entity, event in product(entities, definitions)
        )
        scored = list(compress(scored, [pair[0] for pair in scored]))
        for scope in [[entity] for entity in entities] if per_entity else [entities]:
            best = [pair for pair in scored if pair[1] in scope][:k]
            answers += [(at, rank, entity, event, -value) for rank, (value, entity, event) in enumerate(best, 1)]
    return answers


def random_case(draw, events=25, longest=5):
    """Few distinct numbers, thirds among them, so that ties are common and floats would break them."""
    primitives = [f"p{number}" for number in range(draw.randint(2, 9))]
    name = draw.choice([int, str])
    importances = draw.choice([[1], [Fraction(1, 2), 1], [Fraction(tenths, 10) for tenths in range(1, 11)]])
    stage_rows = []
    for event in range(draw.randint(1, events)):
        parts, importance = [draw.randint(1, 3) for _ in range(draw.randint(1, longest))], draw.choice(importances)
        whole = sum(parts) * draw.choice([1, 1, 2])
        for position, part in enumerate(parts):
            expected = draw.choice([None, 2, 6])
            stage_rows.append(
                (name(event), importance, position, draw.choice(primitives), Fraction(part, whole), expected)
            )
    used = sorted({stage[3] for stage in stage_rows})
    confidences = draw.choice([[1], [Fraction(1, 3), Fraction(7, 10), 1]])
    entities = [name(entity) for entity in draw.sample([2, 10, 11], draw.randint(1, 3))]
    read_rows = [
        (draw.randint(-8, 14), draw.choice(entities), draw.choice(used), draw.choice(confidences), draw.randint(0, 3))
        for _ in range(draw.randint(1, 25))
    ]
    draw.shuffle(stage_rows)
    return stage_rows, read_rows


def assert_same(ranks, expected):
    assert [row[:4] for row in ranks.rows()] == [row[:4] for row in expected]
    assert all(abs(ours - theirs[4]) < 1e-11 for ours, theirs in zip(ranks["score"], expected, strict=True))
