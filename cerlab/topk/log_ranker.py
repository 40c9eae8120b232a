"""Continuous ranking straight from a reader's raw log."""

from typing import Any

import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.feeds import Records, checkpoints, locked, refuse_if_closed
from cerlab.core.time import Span, Time
from cerlab.topk.catalog import Catalog
from cerlab.topk.ranker import Ranker
from cerlab.topk.reads import Reads, checked
from cerlab.topk.uses import Rssi, UseFeed


class LogRanker(Ranker):
    """A `UseFeed` and a `Ranker` as one feed. Its rankings are those of `rank` on the `object_uses` of the whole log.

    Args:
        catalog: The events, from `Catalog.build` or `Catalog.open`.
        tags, entity, within, rssi, lateness: As for `UseFeed`.
        options: Those of `Ranker`, such as `k`, `window`, `step` and `sink`.
    """

    traits = UseFeed.traits
    _KIND = "log ranker"

    def __init__(
        self,
        catalog: Catalog,
        tags: Frame | None = None,
        *,
        entity: str | None = None,
        within: Span = "5s",
        rssi: Rssi = False,
        lateness: Span | None = None,
        **options: Any,
    ) -> None:
        self._uses = UseFeed(tags, entity=entity, within=within, rssi=rssi, lateness=lateness)
        super().__init__(catalog, **options)

    @property
    def late(self) -> pl.DataFrame:
        """The last 10,000 reads that came too late to join their burst. They count in the windows still to come."""
        return self._uses.late

    @property
    def late_count(self) -> int:
        """How many reads came late. `late` has the last of them."""
        return self._uses.late_count

    @property
    def set_aside(self) -> pl.DataFrame:
        """The reads that could not be used, and those `held` until their time comes: `record`, `reason`, `held`."""
        return self._uses.set_aside

    @locked
    def push(self, reads: Reads) -> pl.DataFrame:
        """Takes in rows of the log. A bad batch is refused whole.

        Args:
            reads: A frame with `time` and `tag`, one such row as a dict, or a list of them.

        Returns:
            The rankings of the windows whose uses are now final.
        """
        return self._ranked(self._uses.push(reads))

    @locked
    def take(self, records: Records) -> pl.DataFrame:
        """Pushes a live source's rows, and sets the bad ones aside.

        Args:
            records: Rows of the log, as a list of dicts or a frame, in order of arrival.

        Returns:
            The rankings of the windows whose uses are now final.
        """
        uses = self._uses.take(records)
        self.accepted = self._uses.accepted
        return self._ranked(uses)

    @locked
    def advance(self, time: Time) -> pl.DataFrame:
        """Promises that no read before a time is still to come, as when the readers are silent.

        Args:
            time: A time of the log's own kind.

        Returns:
            The rankings of the windows that end at least `within` before that time.
        """
        return self._ranked(self._uses.advance(time))

    @locked
    def flush(self) -> pl.DataFrame:
        """Gives any rankings that a failure has kept back. A burst that may go on waits for `advance` or `close`.

        Returns:
            Those rankings.
        """
        refuse_if_closed(self.closed, "ranker")
        return self._ranked(pl.DataFrame())

    @locked
    def close(self) -> pl.DataFrame:
        """Ranks up to the window of the last read, and ends the feed. The catalog stays open.

        Returns:
            The last rankings.
        """
        self._keep(self._uses.close())
        return super().close()

    def _ranked(self, uses: pl.DataFrame) -> pl.DataFrame:
        self._keep(uses)
        settled = self._uses.settled
        return self._feed(None, "front") if settled is None else self._feed(None, "time", settled)

    def _keep(self, uses: pl.DataFrame) -> None:
        """This needs neither the database nor the sink, so a failure of theirs loses no use."""
        if len(uses):
            self._feed(checked(uses, self._scoring.durations), "none")

    def _stored(self) -> tuple[dict[str, Any], dict[str, pl.DataFrame]]:
        about, _ = super()._stored()
        uses, frames = self._uses._stored()
        return about | {"uses": uses}, frames

    def _restore(self, saved: checkpoints.Checkpoint) -> None:
        super()._restore(saved)
        self._uses = UseFeed._restored(saved.about["uses"], saved.frames)
