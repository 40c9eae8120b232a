"""The operators by brute force, over lists of records, and seeded cases to compare them on."""

import itertools
import operator

import polars as pl

from cerlab import esp

OPEN = 10**9
SIGNS = {"<": operator.lt, "<=": operator.le, "=": operator.eq, ">=": operator.ge, ">": operator.gt}
JOINS = ["and_", "and_then", "and_any", "and_then_any", "and_not", "and_not_then", "combine", "combine_with_last"]

# Each condition is (moment, input, sign, moment, input, offset); None stands for every other input.
PAIR_CONDITIONS = [
    [("start", None, "<=", "end", 0, 0), ("end", None, ">=", "start", 0, 0)],
    [("start", None, "<", "end", 0, 2), ("end", None, ">", "start", 0, -1)],
    [("start", None, ">=", "start", 0, 0), ("end", None, "<=", "end", 0, 1)],
    [("start", None, ">", "start", 0, -6), ("start", None, "<", "start", 0, 3)],
    [("end", None, "=", "end", 0, 0)],
    [("end", None, "<=", "start", 0, 2), ("end", None, ">=", "start", 0, -2)],
    [("peak", None, "<=", "peak", 0, 3), ("peak", None, ">=", "peak", 0, -1), ("end", None, ">", "end", 0, -2)],
    [("start", None, "<=", "peak", 0, 4), ("end", None, ">=", "end", 0, 0), ("end", None, ">", "start", None, 0)],
    [("start", None, "<=", "start", 0, 5), ("peak", None, ">=", "start", 0, -5), ("end", 0, ">=", "start", 0, 1)],
]
CHAIN = [("start", 1, ">=", "start", 0, -1), ("start", 1, "<=", "end", 0, 3)]
CHAIN += [("end", 2, ">=", "start", 1, 0), ("start", 2, "<", "peak", 1, 4), ("peak", 1, "<=", "end", 0, 9)]


def random_track(random, letter):
    rows = []
    for number in range(random.choice([0, 1, 3, 8, 14, 20])):
        start = random.randint(-5, 20)
        end = start + random.choice([0, 0, 1, 2, 5, 25])
        peak = random.choice([None, random.randint(start, end)])
        key, size = random.choice(["p", "p", "p", "q", None]), random.choice([0, 1, 2, 3, None])
        rows.append((f"{letter}{number}", start, peak, None if random.random() < 0.1 else end, key, size))
    schema = {"id": str, "start": int, "peak": int, "end": int, "key": str, "size": int}
    frame = pl.DataFrame(rows, schema, orient="row")
    return random.choice([frame, frame, frame.drop("peak"), frame.drop("peak", "end").rename({"start": "time"})])


def random_options(random, kind, inputs):
    """Keyword arguments for an operator, and its time conditions spelled out."""
    options = {"by": "key"} if random.random() < 0.4 else {}
    if random.random() < 0.4:
        options["where"] = esp.field("record0.size") <= esp.field("record1.size")
    style = random.choice(["none", "within", "pair", "when", "when", "when"])
    if style == "when":
        chained = inputs == 3 and kind in JOINS[:2] and random.random() < 0.4
        conditions = CHAIN if chained else random.choice(PAIR_CONDITIONS)
        parts = [f"{a}{i} {sign} {b}{j}{by:+}".replace("None", "X") for a, i, sign, b, j, by in conditions]
        return options | {"when": ", ".join(parts)}, conditions
    least, most = -random.randint(0, 6), random.randint(0, 6)
    if style == "none":
        return options, [] if kind == "combine_with_last" else [("start", None, "=", "start", 0, 0)]
    options["within"], least = (most, -most) if style == "within" else ((least, most), least)
    return options, [("start", None, ">=", "start", 0, least), ("start", None, "<=", "start", 0, most)]


def records(frame):
    """In track order, with all three moments."""
    rows = frame.to_dicts()
    for row in rows:
        start = row.get("start", row.get("time"))
        end, peak = row.get("end", start), row.get("peak")
        row.update(start=start, end=OPEN if end is None else end, peak=start if peak is None else peak)
    return sorted(rows, key=lambda row: row["start"])


def fits(group, conditions, options):
    """Whether the records, by input number, meet all that concerns them."""
    first, second, *_ = group.values()
    for (a, i, sign, b, j, by), other in itertools.product(conditions, list(group)[1:]):
        left, right = group[other if i is None else i], group[other if j is None else j]
        if not SIGNS[sign](left[a], right[b] + by):
            return False
    if "by" in options and any(record["key"] is None or record["key"] != first["key"] for record in group.values()):
        return False
    return "where" not in options or (None not in (first["size"], second["size"]) and first["size"] <= second["size"])


def join(kind, frames, conditions, options):
    tracks = [records(frame) for frame in frames]
    if kind in ("and_", "and_then"):
        groups = [group for group in itertools.product(*tracks) if fits(dict(enumerate(group)), conditions, options)]
        if kind == "and_then":
            groups = [group for group in groups if all(a["start"] <= b["start"] for a, b in itertools.pairwise(group))]
        return " ".join("+".join(record["id"] for record in group) for group in groups)
    answer = []
    for record in tracks[0]:
        partners = []
        for track in tracks[1:]:
            found = [other for other in track if fits({0: record, 1: other}, conditions, options)]
            if "then" in kind:
                found = [other for other in found if other["start"] >= record["start"]]
            if kind == "combine_with_last":
                found = [other for other in found if other["start"] <= record["start"]][-1:]
            partners += found
        if kind.startswith("combine"):
            answer.append(f"{record['id']}[{','.join(other['id'] for other in partners)}]")
        elif bool(partners) != ("not" in kind):
            answer.append(record["id"])
    return " ".join(answer)


def deduplicate(frame, within, identical):
    kept = []
    for record in records(frame):
        close = [old for old in kept if record["start"] - old["start"] < within or record["start"] == old["start"]]
        if not any(identical(old, record) for old in close):
            kept.append(record)
    return " ".join(record["id"] for record in kept)
