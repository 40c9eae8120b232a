"""The shipped events on public files, and the checks of sensors beside those of Pecos."""

import numpy as np
import polars as pl
from pecos import monitoring

import cerlab
from benchmarks.harness import agree, reference, report
from cerlab.core.errors import unheard
from cerlab.core.intervals import covering
from cerlab.ontology import Barrier, Mapping, Ontology, Sensor

WWDATA = {"Flow_total": "flow", "Cond_line2": "conductivity", "CODtot_line3": "cod", "NH4_infl": "ammonium"}
STUCK_ROWS = 72  # Six hours.


def main():
    with unheard():
        bsm1()
        danish_storms()
        against_pecos()


def _recognize(rows, sensors, **options):
    return (
        Ontology.read().with_plant("works", Barrier("influent", "Inlet", sensors)).recognize(Mapping(rows, **options))
    )


def bsm1():
    storms = {}
    for weather, unit in ("dry", "m3/d"), ("rain", "1000 m3/d"):
        path = reference(f"data/wastewater/bsm1/{weather}influent.csv")
        rows = pl.read_csv(path, has_header=False, infer_schema=False).select(time=pl.int_range(pl.len()), q=pl.nth(15))
        storms[weather] = _recognize(rows, {"q": Sensor("flow", unit=unit)}, time_unit="15m")["HeavyRainfall"]
    agree((storms["dry"].height, storms["rain"].height) == (0, 1), "the number of storms in BSM1")
    for edge, row in ("start", 804), ("end", 1000):
        report(f"BSM1, error of the storm's {edge}", abs(storms["rain"][edge].item() - row) / 4, "h", at_most=2)


def danish_storms():
    """The flow alone finds the storms, and the rain gauge judges them."""
    flow, weather = (cerlab.read_table(reference(f"data/wastewater/dhi/{name}.csv")) for name in ("wwtp", "dmi"))
    result = _recognize(flow, {"flow": "flow"})
    storms = result["HeavyRainfall"].select(pl.col("start") - pl.duration(hours=6), "end")
    rain = np.array([weather.filter(pl.col("time").is_between(*span))["acc_precip"].sum() for span in storms.rows()])
    report("DHI, storms with 1 mm of rain in them or 6 h before", int((rain >= 1).sum()), f"of {len(rain)}")
    judged = result.coverage.filter(pl.col("judged") != "no", kind="HeavyRainfall")
    hours = weather.with_columns(storm=covering(weather, storms), judged=covering(weather, judged))
    days = hours.group_by(pl.col("time").dt.date()).agg(pl.sum("acc_precip"), pl.col("storm", "judged").count())
    wet = days.filter(pl.col("acc_precip") >= 10, judged=24)
    report("DHI, judged days with 10 mm of rain that have a storm", int((wet["storm"] > 0).sum()), f"of {wet.height}")


def against_pecos():
    """Pecos is given our limits, since it has no defaults. Rows are counted over four signals of wwdata."""
    rows = cerlab.read_table(reference("data/wastewater/wwdata/201301.txt")).select("time", *WWDATA)
    result, frame = _recognize(rows, WWDATA), rows.to_pandas().set_index("time")
    is_filled = frame.notna().to_numpy()

    def pecos(check):
        monitor = monitoring.PerformanceMonitoring()
        monitor.add_dataframe(frame)
        check(monitor)
        return ~monitor.mask.to_numpy()

    def within(*kinds):
        episodes = pl.concat([result[kind] for kind in kinds])
        return np.column_stack([covering(rows, episodes.filter(sensor=name)).is_not_null() for name in WWDATA])

    def out_of_range(monitor):
        for name in WWDATA:
            monitor.check_range([20 if name == "Cond_line2" else 0, None], name)

    rejected = np.zeros_like(is_filled)
    for row, name in result.rejected.select("row", "signal").iter_rows():
        rejected[row, list(WWDATA).index(name)] = True
    agree((rejected == (pecos(out_of_range) & is_filled)).all(), "the readings out of range")
    _compare("out of range", rejected, pecos(out_of_range) & is_filled)
    _compare("missing for 30 min", within("SilentSensor"), pecos(lambda own: own.check_missing(min_failures=6)))
    # With pandas 3, check_delta of Pecos 1.0 flags every row.
    constant = pecos(lambda own: own.check_increment([1e-9, None], min_failures=STUCK_ROWS))
    _compare("constant for 6 h", within("StuckSensor", "DeadSensor") & is_filled, constant & is_filled)


def _compare(check, ours, theirs):
    only = [
        ", ".join(f"{count:,} of {name}" for name, count in zip(WWDATA, own.sum(axis=0), strict=True) if count)
        or "none"
        for own in (ours & ~theirs, theirs & ~ours)
    ]
    detail = f"cerlab alone: {only[0]}; Pecos alone: {only[1]}"
    report(f"wwdata, {check}, by both cerlab and Pecos", int((ours & theirs).sum()), "rows", detail=detail)
