"""Map matching on simulated drives over three real networks, against the nearest road and leuvenmapmatching."""

import logging
import time
from collections import defaultdict
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl
import shapely

from benchmarks.harness import UnavailableError, reference, report
from cerlab import fleet
from cerlab.fleet.fixes import Tracks, check_fixes
from cerlab.fleet.motion import add_motion
from cerlab.fleet.roads import match_roads
from cerlab.geo.roads.network import Network
from cerlab.geo.roads.tags import traits
from cerlab.simulate.drives import drives
from cerlab.simulate.tracker import Tracker

NETWORKS = {"Bayreuth": "north-bayreuth.osm.gz", "Baltimore": "baltimore.osm.pbf", "Helsinki": "helsinki.osm.pbf"}
STEPS_S = (1, 5, 15, 30)
NOISE = {"noise_m": 10, "noise_deg": 5}
TRIPS, SPEEDING_TRIPS, SPEEDING_PACE = 60, 20, 1.3
AFTER_DROP_S = 30
PEER_FIXES = {1: 2000, 5: 500, 15: 200, 30: 200}  # about as many as leuvenmapmatching is given on each network
METERS_PER_DEGREE = 111_195


class Plane:
    """The roads in meters east and north, with each one's highest limit."""

    def __init__(self, roads):
        lines = shapely.from_wkb(roads["geometry"].to_numpy())
        self.scale = METERS_PER_DEGREE * np.array([np.cos(np.radians(shapely.get_coordinates(lines)[:, 1].mean())), 1])
        self.lines = shapely.transform(lines, lambda degrees: degrees * self.scale)
        self.traits = traits(roads)
        self.limits = self.traits.select(pl.max_horizontal("forward_kmh", "backward_kmh")).to_series()

    def positions(self, fixes):
        return fixes.select("lon", "lat").to_numpy() * self.scale

    def nearest_limits(self, fixes):
        return self.limits[shapely.STRtree(self.lines).nearest(shapely.points(self.positions(fixes)))]


class Peer:
    """leuvenmapmatching in its fastest form: in a plane, with an index of edges, and over the same one-way streets."""

    def __init__(self, plane):
        try:
            from leuvenmapmatching.map.inmem import InMemMap
        except ImportError:
            raise UnavailableError("needs leuvenmapmatching and rtree") from None
        logging.getLogger("be.kuleuven.cs.dtai.mapmatching").setLevel(logging.ERROR)
        self.plane, self.road_of_edge = plane, {}
        nodes, neighbors = {}, defaultdict(list)
        for road, (line, ways) in enumerate(zip(plane.lines, plane.traits.iter_rows(named=True), strict=True)):
            path = [nodes.setdefault(place, len(nodes)) for place in line.coords]
            for side, ordered in ("forward", path), ("backward", path[::-1]):
                for start, end in pairwise(ordered if ways[side] else []):
                    neighbors[start].append(end)
                    self.road_of_edge[start, end] = road, ways[f"{side}_kmh"]
        graph = {node: (place, neighbors[node]) for place, node in nodes.items()}
        self.map = InMemMap("roads", use_latlon=False, use_rtree=True, index_edges=True, graph=graph)

    def match(self, fixes, settings):
        """The `road` and `road_limit_kmh` of each fix. Where it loses the track, it begins anew."""
        from leuvenmapmatching.matcher.distance import DistanceMatcher

        found = []
        for track in fixes.partition_by("vehicle", maintain_order=True):
            path = [tuple(place) for place in self.plane.positions(track).tolist()]
            while path:
                matcher = DistanceMatcher(self.map, **settings)
                matcher.match(path)
                edges = [state.edge_m for state in matcher.lattice_best if state.is_emitting()]
                found += [self.road_of_edge[edge.l1, edge.l2] for edge in edges] or [(None, None)]
                path = path[max(len(edges), 1) :]
        return pl.DataFrame(found, schema={"road": pl.Int32, "road_limit_kmh": pl.Float64}, orient="row")


def peer_settings(step):
    """The quickest that were about as accurate as any, in a search on other drives over these networks.

    That tried lattices of 3, 5 and 10 states, `dist_noise` of 20 and 50 m, and at 1 s also no non-emitting states.
    """
    noise = {"obs_noise": 10, "obs_noise_ne": 10 + 3 * step, "dist_noise": 20 if step == 1 else 50}
    search = {"non_emitting_states": step > 1, "max_lattice_width": 10 if step == 1 else 5}
    return noise | search | {"max_dist": 60 + 5 * step, "max_dist_init": 60}


def timed(work):
    """The processor time of all threads that `work()` takes, and its answer."""
    began = time.process_time()
    answer = work()
    return time.process_time() - began, answer


def wrong(found, truth):
    return found.ne_missing(truth).mean()


def flagged(truth, fixes, roads, **params):
    """The `truth`, with whether each of its seconds is in an episode of speeding that the `fixes` give."""
    episodes = fleet.recognize(fixes.drop("true_road", "true_limit_kmh"), roads=roads, params=params)["highSpeed"]
    # With integer times, an episode starts and ends one second after the fixes that decide it.
    episodes = episodes.select("vehicle", time=pl.col("start") - 1, until=pl.col("end") - 1).sort("time")
    seconds = truth.sort("time").join_asof(episodes, on="time", by="vehicle", check_sortedness=False)
    return seconds.with_columns(flagged=(pl.col("time") < pl.col("until")).fill_null(False))


def with_drops(truth):
    """With whether each second is soon `after_drop` of a known limit."""
    limit = pl.col("true_limit_kmh")
    drops = (limit < limit.shift()).fill_null(False).cast(pl.Int8)
    return truth.with_columns(after_drop=drops.rolling_max(AFTER_DROP_S, min_samples=1).over("vehicle") > 0)


def score(name, roads, plane, lawful, speeding):
    """A row of percentages for each kind of tracker."""
    for readings in True, False:
        for step in STEPS_S:
            tracker = Tracker(every=step, readings=readings, **NOISE)
            fixes = fleet.add_roads(tracker.report(lawful), roads)
            calm = flagged(lawful, fixes.drop("road", "road_limit_kmh"), roads)
            fast = flagged(speeding, tracker.report(speeding), roads)
            shares = {
                "wrong": wrong(fixes["road_limit_kmh"], fixes["true_limit_kmh"]),
                "nearest": wrong(plane.nearest_limits(fixes), fixes["true_limit_kmh"]),
                "false": calm["flagged"].mean(),
                "after_drop": calm.filter("after_drop")["flagged"].mean(),
                "found": fast.filter(pl.col("speed_kmh") > pl.col("true_limit_kmh"))["flagged"].mean(),
            }
            yield {"network": name, "readings": readings, "step_s": step} | {k: 100 * v for k, v in shares.items()}


def with_noisy_speeds(name, roads, lawful):
    fixes = Tracker(every=5, noise_kmh=1, **NOISE).report(lawful)
    shares = [100 * flagged(lawful, fixes, roads, speedTolerance=kmh)["flagged"].mean() for kmh in (0, 3)]
    detail = f"({shares[1]:.2f} % with a tolerance of 3 km/h)"
    report(
        f"{name}, false speeding if speeds are off by 1 km/h", shares[0], "% of the time", at_most=0.5, detail=detail
    )
    exact = flagged(lawful, Tracker(every=5, noise_kmh=1).report(lawful), roads)["flagged"].mean()
    report(f"{name}, the same with exact positions", 100 * exact, "% of the time")


def race(name, roads, plane, lawful):
    """For each step, the microseconds for a fix and the percentages of wrong roads and limits, of both matchers."""
    peer, network = Peer(plane), Network.of(roads)
    for step in STEPS_S:
        fixes = Tracker(every=step, readings=False, **NOISE).report(lawful)
        fixes = fixes.filter(pl.col("vehicle") <= fixes["vehicle"].head(PEER_FIXES[step]).last())
        tracks = Tracks.of(check_fixes(fixes))
        match = partial(match_roads, tracks, network, add_motion(tracks).fixes["looks_ahead"])
        runs = [timed(lambda match=match: pl.DataFrame(match())) for _ in range(3)]
        row = {"network": name, "step_s": step, "fixes": len(tracks.fixes)}
        results = {"our": min(runs, key=lambda run: run[0])}
        results["their"] = timed(lambda tracks=tracks, step=step: peer.match(tracks.fixes, peer_settings(step)))
        for whose, (seconds, found) in results.items():
            row[f"{whose}_us"] = seconds / len(found) * 1e6
            row[f"{whose}_road"] = 100 * wrong(found["road"], tracks.fixes["true_road"])
            row[f"{whose}_limit"] = 100 * wrong(found["road_limit_kmh"], tracks.fixes["true_limit_kmh"])
        yield row


def main():
    scores, races = [], []
    for name, file in NETWORKS.items():
        roads = fleet.read_roads(reference(f"data/roads/{file}"))
        plane, lawful = Plane(roads), with_drops(drives(roads, trips=TRIPS, seed=7))
        scores += score(name, roads, plane, lawful, drives(roads, trips=SPEEDING_TRIPS, pace=SPEEDING_PACE, seed=8))
        with_noisy_speeds(name, roads, lawful)
        races += race(name, roads, plane, lawful)
    scores, races = pl.DataFrame(scores), pl.DataFrame(races)
    races = races.with_columns(times=pl.col("their_us") / pl.col("our_us"))
    with pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=2, tbl_width_chars=160, tbl_hide_column_data_types=True):
        print(scores, races, sep="\n")
    report("wrong limits, at worst", (scores["wrong"] / scores["nearest"]).max(), "of the nearest road's", at_most=0.5)
    report("false speeding, at worst", scores["false"].max(), "% of the time", at_most=0.5)
    report("against leuvenmapmatching, at worst", races["times"].min(), "times faster", at_least=100)
    for what in "road", "limit":
        ours, theirs = (races[f"{whose}_{what}"].dot(races["fixes"]) for whose in ("our", "their"))
        report(f"wrong {what}s", ours / theirs, "of leuvenmapmatching's", at_most=1)
