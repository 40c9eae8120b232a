"""Enrichment and recognition on a Dask cluster, over Parquet data that is larger than memory."""

from cerlab.cluster.tasks import local, map_shared

__all__ = ["local", "map_shared"]
