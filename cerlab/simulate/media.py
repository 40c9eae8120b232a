"""What video analysis might report from a junction camera and from a news broadcast, with what was planted."""

import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from random import Random

import polars as pl

_MORNING, _EVENING = datetime(2026, 3, 2, 8, tzinfo=UTC), datetime(2026, 3, 2, 20, tzinfo=UTC)
_PHASES = (("green", 28), ("amber", 3), ("red", 29))
_CYCLES = 5  # Of the lights, each a minute long.
_PLACES = ("Lisbon", "Nairobi", "Oslo", "Lima", "Hanoi", "Quebec", "Perth", "Tunis")
_BRANDS = ("Brand A", "Brand B", "Brand C")


def junction(seed: int = 3) -> dict[str, pl.DataFrame]:
    """A simulated junction, whose camera reads a plate up to three times as it crosses.

    Args:
        seed: The same seed gives the same tracks.

    Returns:
        The tracks `lights` and `plates`, and in `planted` the light at which each plate crossed.
    """
    random = Random(seed)
    lights, crossings, clock = [], [], 0
    for cycle in range(_CYCLES):
        crossings += [(clock + offset + random.uniform(1, 5), "green") for offset in (0, 10, 20)]
        for state, seconds in _PHASES:
            lights.append((clock, clock + seconds, state))
            if state == "amber" and cycle % 2:
                crossings.append((clock + random.uniform(0.5, 1.8), state))
            if state == "red" and cycle % 3 != 1:
                crossings.append((clock + 0.6 + cycle % 4 * 1.1, state))
            clock += seconds
    plates = [f"S{number}" for number in random.sample(range(100, 1000), len(crossings))]
    plates[-2], plates[9] = plates[1], plates[4]  # Two drivers come round again.
    passes = [(at, plate, light) for (at, light), plate in zip(crossings, plates, strict=True)]
    reads = [
        (at + 0.4 * repeat, plate, random.randint(70, 99))
        for at, plate, _ in passes
        for repeat in range(random.randint(1, 3))
    ]
    return {
        "lights": _track(lights, ["start", "end", "state"], _MORNING),
        "plates": _track(reads, ["time", "plate", "confidence"], _MORNING),
        "planted": _track(passes, ["time", "plate", "light"], _MORNING),
    }


def broadcast(seed: int = 3) -> dict[str, pl.DataFrame]:
    """A simulated news broadcast, in which some of the names that are shown are never spoken.

    Args:
        seed: The same seed gives the same tracks.

    Returns:
        The tracks `captions`, `logos` and `speech`, each with `start`, `end` and `text`.
    """
    random = Random(seed)
    captions, logos, speech = [], [], []
    for story, place in enumerate(_PLACES):
        start = 36 * story + random.uniform(2, 6)
        captions.append((start, start + 6, place.upper()))
        heard = start + random.uniform(1, 11)
        speech.append((heard, heard + 0.7, place if story % 3 != 2 else _PLACES[story - 1]))
        if story % 2 == 0:
            brand, shown = _BRANDS[story // 2 % 3], start + 17
            logos.append((shown, shown + 9, brand))
            if story != 4:
                heard = shown + (13 if story == 2 else 4)
                speech.append((heard, heard + 0.9, brand))
    tracks = {"captions": captions, "logos": logos, "speech": speech}
    return {name: _track(rows, ["start", "end", "text"], _EVENING) for name, rows in tracks.items()}


def _track(rows: Sequence[tuple[float, object, object]], columns: list[str], origin: datetime) -> pl.DataFrame:
    times = pl.selectors.by_name("time", "start", "end", require_all=False)
    frame = pl.DataFrame(rows, columns, orient="row").sort(columns[0])
    since = ((times * 10).round() * 100).cast(pl.Int64).cast(pl.Duration("ms"))
    return frame.with_columns(since + origin)


if __name__ == "__main__":
    for name, track in (junction() | broadcast()).items():
        track.write_csv(Path(sys.argv[1]) / f"{name}.csv", datetime_format="%Y-%m-%dT%H:%M:%S%.3fZ")
