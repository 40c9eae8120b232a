"""Enrichment and recognition on a Dask cluster, over Parquet data that is larger than memory."""

from cerlab.cluster.events import recognize
from cerlab.cluster.fleet import enrich, recognize_fleet
from cerlab.cluster.result import ClusterResult
from cerlab.cluster.tasks import local, map_shared

__all__ = ["ClusterResult", "enrich", "local", "map_shared", "recognize", "recognize_fleet"]
