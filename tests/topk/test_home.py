import pickle

import polars as pl
import pytest

from cerlab import topk
from cerlab.core.errors import CerlabWarning, DataError, LimitError
from cerlab.simulate import home
from cerlab.views import display, ranks
from tests.needs import ROOT

MORNING = home.morning()


@pytest.fixture(scope="module")
def uses():
    uses = topk.object_uses(MORNING.reads, MORNING.tags, entity="reader")
    return uses.filter(pl.col("primitive").is_in(MORNING.tags["primitive"].implode()))


def ranked(uses, stages=MORNING.stages, **options):
    return topk.rank(topk.Catalog.build(stages), uses, window="90s", step="5s", per_entity=True, **{"k": 1} | options)


def test_the_sample_files_are_the_simulators(tmp_path):
    MORNING.write(tmp_path)
    for file in tmp_path.iterdir():
        assert file.read_text() == (ROOT / "datasets" / "home" / file.name).read_text()


def test_the_readers_pick_up_foreign_tags():
    with pytest.warns(CerlabWarning, match="E280FFFF"):
        ranked(topk.object_uses(MORNING.reads, MORNING.tags, entity="reader"))


def test_every_activity_leads_by_its_end(uses):
    leaders = MORNING.truth.sort("end").join_asof(
        ranked(uses), left_on="end", right_on="time", by="entity", check_sortedness=False
    )
    assert leaders["event_right"].to_list() == leaders["event"].to_list()


def test_importance_raises_the_rare_activity_earlier(uses):
    def first_lead(stages):
        attack = MORNING.truth.filter(event="asthma attack")["start"].item()
        return ranked(uses, stages).filter(pl.col("time") > attack, entity="Ada", event="asthma attack")["time"].min()

    assert first_lead(MORNING.stages) < first_lead(MORNING.stages.with_columns(importance=1))


def test_the_workload_is_as_described():
    events = home.catalog_stages(2000).group_by("event").agg(pl.col("weight").sum(), n=pl.col("primitive").n_unique())
    assert set(events["n"]) == set(range(2, 9))
    assert events["weight"].to_list() == pytest.approx([1] * 2000)


def test_the_study_and_its_chart():
    study = topk.study.sweep(home.catalog_stages, home.stream, seconds=20, events=[200], rate=[])
    rows = dict(study.select("method", "rows").rows())
    assert rows.pop(topk.study.TRADITIONAL) == 60 * (len(home.catalog_stages(200)) + 1)
    assert rows["stage count, bands and cache"] < rows["stage count"] < 6 * len(home.catalog_stages(200))
    assert "Events in the catalog" in display.to_svg(ranks.costs(study))
    with pytest.raises(DataError, match="Did you mean 'depth'"):
        topk.study.sweep(home.catalog_stages, home.stream, dept=[1])


def test_charts_name_activities_stages_and_the_zone(uses):
    explained = ranked(uses.head(20), k=3, explain=True)
    drawn = display.to_svg(ranks.over_time(explained, MORNING.truth))
    assert "Ada: asthma attack" in drawn and "(UTC)" in drawn
    assert "to come: " in display.to_svg(ranks.evidence(explained))
    for empty in (ranks.over_time(explained.clear()), ranks.evidence(explained.clear())):
        assert "Ada" not in display.to_svg(empty)


def test_a_crowded_chart_says_what_it_leaves_out_or_is_refused():
    many = pl.select(time=pl.int_range(50_000), rank=1, entity=0, score=1.0)
    assert "40 most often ranked of 99" in ranks.over_time(many.head(99).with_columns(event="time")).title
    with pytest.raises(LimitError, match="Filter on time"):
        ranks.over_time(many.with_columns(event=pl.col("time") % 2))


def test_an_empty_ranking_says_so_and_writes_no_backtrace(uses, capfd):
    assert "No activity has a score." in display.to_svg(ranks.evidence(ranked(uses.head(5), k=3, explain=True).clear()))
    assert capfd.readouterr().err == ""


def test_explore_is_the_workbench_and_each_slider_changes_its_pane(uses):
    bench = ranks.explore(MORNING.stages, uses.head(60), MORNING.truth.sort("start").head(2), k=5, ordered=False)
    assert bench.params == {"window": 90, "step": 5, "k": 5, "min_score": 0, "importance": 1}
    drawn = [display.to_spec(bench.pane())["datasets"]]
    for name, value in {"k": 1, "window": 20, "importance": 3}.items():
        bench.controls[name].value = value
        drawn.append(display.to_spec(bench.pane())["datasets"])
        assert drawn[-1] not in drawn[:-1]


def test_a_power_of_importance_ranks_as_a_catalog_with_that_importance(uses):
    options = {"window": "90s", "step": "5s", "k": 2}
    plain = topk.recognize(topk.Catalog.build(MORNING.stages.with_columns(importance=1)), uses, **options)
    weighed = topk.recognize(topk.Catalog.build(MORNING.stages), uses, importance=1, **options)
    assert not weighed.rankings.equals(plain.rankings) and "importance" not in plain.params
    assert pickle.loads(pickle.dumps(weighed.rerun({"importance": 0}))).rankings.equals(plain.rankings)
    assert weighed.rerun({"importance": 0}).rerun({"importance": 1}).rankings.equals(weighed.rankings)
    with pytest.raises(DataError, match="from 0 to 10"):
        weighed.rerun({"importance": -1})
