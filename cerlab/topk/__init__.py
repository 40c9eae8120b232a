"""The k most likely and important activities, from object reads and a catalog in a database."""

from cerlab.topk import study
from cerlab.topk.catalog import Catalog
from cerlab.topk.database import DatabaseError
from cerlab.topk.index import Stats
from cerlab.topk.learning import label, stages_from_counts, stages_from_logs
from cerlab.topk.log_ranker import LogRanker
from cerlab.topk.ranker import Ranker, rank
from cerlab.topk.result import recognize
from cerlab.topk.uses import UseFeed, object_uses, with_time_of_day

__all__ = [
    "Catalog",
    "DatabaseError",
    "LogRanker",
    "Ranker",
    "Stats",
    "UseFeed",
    "label",
    "object_uses",
    "rank",
    "recognize",
    "stages_from_counts",
    "stages_from_logs",
    "study",
    "with_time_of_day",
]
