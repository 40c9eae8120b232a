import polars as pl
import pytest

from cerlab import views
from cerlab.core.errors import DataError
from cerlab.views import signals
from tests.ontology.builders import minute, plant_table, table


def layers(chart):
    """The rows of each layer of each panel."""
    spec = chart.to_dict()
    return [
        [spec["datasets"][(spec | panel | layer)["data"]["name"]] for layer in panel["layer"]]
        for panel in spec["vconcat"]
    ]


def test_thinning_keeps_every_peak_and_gap():
    rows = plant_table(("inletPh", 2, 7, 8), ("inletPh", None, 100, 200)).select("time", "inletPh")
    ((line,),) = layers(signals.shaded(rows, width=200))
    assert len(line) <= 210 and {point["y"] for point in line} == {2, 7}
    assert len({point["part"] for point in line}) == 2


def test_episodes_shade_the_signals_of_their_barrier(tmp_path):
    readings = pl.concat(
        [table(value=[1, 2, 3]).with_columns(signal=pl.lit(name), barrier=pl.lit(name)) for name in "ab"]
    )
    episodes = pl.DataFrame(
        {"kind": ["<b>Fault"], "barrier": ["b"], "start": [minute(1)], "end": pl.Series([None], dtype=pl.Datetime)}
    )
    chart = signals.shaded(readings, episodes)
    (above, _), ((band,), line) = layers(chart)
    assert above == [] and (band["x"], band["x2"]) == (line[1]["x"], line[2]["x"])
    views.save(chart, tmp_path / "signals.svg")
    assert "&lt;b&gt;Fault" in (tmp_path / "signals.svg").read_text()


def test_a_choice_of_signals_and_times():
    ((line,),) = layers(
        signals.shaded(table(a=range(9), b=range(9)).to_pandas(), signals=["b"], between=[minute(2), minute(4)])
    )
    assert [point["y"] for point in line] == [2, 3, 4]
    with pytest.raises(DataError, match="Did you mean 'flow'"):
        signals.shaded(table(flow=[1]), signals=["flwo"])
    with pytest.raises(DataError, match="no readings"):
        signals.shaded(table(name=["a"]))
