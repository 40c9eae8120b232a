import random

import polars as pl
import pytest

from cerlab import topk
from cerlab.simulate import home
from tests.topk.builders import READ, STAGE, assert_same, brute_force, frame, random_case


def with_ends(draw, read_rows):
    """Reads of which some last, and a few never end. One object has only one read that begins at a time."""
    distinct = {read[:3]: read for read in read_rows}.values()
    lengths = [draw.choice([0, 0, 1, 2, 5, 5, 17, None]) for _ in distinct]
    return [
        (*read, None if length is None else read[0] + length) for read, length in zip(distinct, lengths, strict=True)
    ]


def as_they_happen(draw, reads):
    """The time of each push, and its read. A read that lasts may come with no end at first, and again when it ends."""
    pushes = []
    for read in reads.iter_rows(named=True):
        if read.get("end") is not None and read["end"] > read["time"] and draw.random() < 0.5:
            pushes += [(read["time"], read | {"end": None}), (read["end"], read)]
        else:
            pushes.append((read["time"], read))
    return sorted(pushes, key=lambda push: push[0])


def check_random_case(seed, url=None, score="sum", lasting=False):
    draw = random.Random(seed)
    ordered = draw.random() < 0.3
    stage_rows, read_rows = random_case(draw, *((10, 3) if ordered else ()))
    if lasting:
        read_rows = with_ends(draw, read_rows)
    catalog = topk.Catalog.build(
        frame(stage_rows, STAGE),
        url,
        bands=draw.choice([1, 3, 16]),
        stage_count=draw.random() < 0.8,
        cache=draw.choice([0, 10, 10_000]),
    )
    step, depth = draw.randint(1, 4), draw.choice([1, 1, 2, 5, 64])
    options = {"k": draw.choice([1, 2, 3, 7, 100]), "step": step, "window": step * draw.randint(1, 4)}
    options |= {"per_entity": draw.random() < 0.4, "ordered": ordered, "durations": draw.random() < 0.3}
    options["score"] = score
    expected = brute_force(stage_rows, read_rows, **options)
    ranks = topk.rank(catalog, frame(read_rows, READ), depth=depth, explain=True, **options)
    assert_same(ranks, expected)
    aggregate = {"sum": sum, "min": min, "max": max}[score]
    explained = [aggregate(stage["contribution"] for stage in stages) for stages in ranks["evidence"]]
    assert ranks["score"].to_list() == pytest.approx(explained)
    assert catalog.index.cached_rows <= catalog.index.budget

    ranker, fed = topk.Ranker(catalog, depth=depth, **options), []
    for now, read in as_they_happen(draw, frame(read_rows, READ)):
        fed.append(ranker.push(read))
        if draw.random() < 0.2:
            fed.append(ranker.advance(now - 1))
    assert_same(pl.concat([*fed, ranker.flush()]), expected)
    assert ranker.late_count == 0
    catalog.close()


@pytest.mark.parametrize("seed", range(150))
def test_batch_and_feed_equal_brute_force(seed):
    check_random_case(seed)


@pytest.mark.parametrize("score", ["sum", "min", "max"])
@pytest.mark.parametrize("seed", range(200, 215))
def test_so_do_they_with_reads_that_last_under_each_score(seed, score):
    check_random_case(seed, score=score, lasting=True)


def test_postgres_equals_brute_force(postgres):
    for seed in range(1000, 1012):
        check_random_case(seed, postgres)


def test_each_refinement_reads_fewer_rows_for_the_same_answer():
    stages = home.catalog_stages(4000)
    reads = home.stream(stages, 150, rate=1)
    seen = reads.filter(pl.col("time") > 100).group_by("entity", "primitive").agg(pl.col("confidence").max())
    scores = seen.join(stages, on="primitive").group_by("entity", "event")
    scores = scores.agg(score=(pl.col("confidence") * pl.col("importance") * pl.col("weight")).sum())
    expected = scores.sort("score", descending=True).head(10).select("entity", "event").rows()
    rows = []
    for options in topk.study.METHODS.values():
        catalog = topk.Catalog.build(stages, **options)
        ranks = topk.rank(catalog, reads, k=10, window=50, step=10, depth=16)
        assert ranks.filter(time=150).select("entity", "event").rows() == expected
        rows.append(catalog.stats.rows)
    assert rows == sorted(set(rows), reverse=True)
