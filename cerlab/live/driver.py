"""One round of following: read, hand to the feed, save, and only then acknowledge and send."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from cerlab.core.errors import DataError, PassedTimeError, warn
from cerlab.core.feeds import Feed, Unreadable
from cerlab.core.feeds.claims import claim
from cerlab.core.feeds.records import KEPT_RECORDS
from cerlab.core.results import BaseResult
from cerlab.core.time import Time
from cerlab.live import places
from cerlab.live.addresses import Topic
from cerlab.live.answered import Answers
from cerlab.live.outbox import Outbox
from cerlab.live.parsing import ENOUGH_LINES, Outcome, Parser
from cerlab.live.senders import Sender
from cerlab.live.shaping import Prepare, prepared
from cerlab.live.sources import Place, Poll, Source
from cerlab.live.subscription import Subscription
from cerlab.live.tail import Tail
from cerlab.readers.tables.stretch import StretchReader

_MOST_NOTES = 100


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What a user asked of `follow`, checked."""

    source: Path | Topic
    checkpoint: Path | None = None
    senders: Sequence[Sender] = ()
    clock: Callable[[], Time] | None = None
    preparations: Sequence[Prepare] = ()
    topic_field: str | None = None
    keep_repeats: bool = False
    hints: dict[str, Any] = field(default_factory=dict)


class Round(NamedTuple):
    """What the source gave, and the feed's `answers` to it."""

    poll: Poll
    answers: list[Any]


class Driver:
    """Drives a `feed` by a `plan`, from the place that the feed remembers.

    Attributes:
        count: How many records the feed has been given, also before a checkpoint.
        recent: The last messages, as JSON.
        answers: The last answers of a feed that has no result of its own.
        revision: How many answers the feed has given.
    """

    def __init__(self, feed: Feed, plan: Plan) -> None:
        self._feed, self._traits, self._plan = feed, feed.traits, plan
        with feed.lock:
            self._remembered = place = places.recall(feed, str(plan.source))
        self.count: int = place.get("count", 0)
        self.recent: deque[str] = deque(maxlen=KEPT_RECORDS)
        self.answers, self.revision = Answers(), 0
        self._notes: dict[str, str] = place.get("notes", {}).copy()
        self._unheard: list[str] = []
        self._is_proven: bool = place.get("is_proven", False)  # Whether the feed has accepted a record.
        self._refused = self.count  # Until then: how many records were read well, and yet were of no use.
        self._is_saved = False
        self._claim: object = None
        reader = _reader(plan, self._traits.rows)
        self.source = self._source(place.get("source", {}), reader.hints.header or 0)
        self._parser = Parser(
            reader,
            place.get("parser", {}),
            self._report,
            topic_field=plan.topic_field,
            time_fields=self._traits.time_fields,
            has_one_sender=isinstance(plan.source, Path),
        )
        self.outbox = Outbox(plan.senders, place.get("outbox", {}))
        if self._traits.needs_clock and plan.clock is None:
            self._report("This stream holds its records until it is advanced. Make it with lateness=, or give clock=.")

    def _source(self, place: Place, header_rows: int) -> Source:
        source = self._plan.source
        if isinstance(source, Topic):
            # Without a time of their own, two events may well make the same message.
            keeps_repeats = self._plan.keep_repeats or self._plan.hints.get("time") is False
            is_lasting = self._plan.checkpoint is not None
            return Subscription(source, place, self._report, is_lasting=is_lasting, keeps_repeats=keeps_repeats)
        return Tail(source, place, self._report, header_rows)

    @property
    def notes(self) -> list[str]:
        """What has been lost or is in doubt."""
        return list(self._notes.values())

    @property
    def troubles(self) -> list[str]:
        """What is wrong just now, and may pass."""
        return [trouble for trouble in (self.source.trouble, self._parser.trouble, *self.outbox.troubles) if trouble]

    def result(self) -> BaseResult:
        """The feed's own result, or else that of its last answers."""
        return (self._traits.result or self.answers.result)()

    def open(self) -> None:
        """Reaches the source. If that fails, nothing is left behind."""
        self._claim = self._plan.checkpoint and claim(self._plan.checkpoint, "checkpoint")
        try:
            self.source.open()
            self.keep()  # It names the session, so it must be there before anything is acknowledged.
        except BaseException:
            self.source.close(for_good=not self._remembered)
            self._claim = None
            raise
        self.outbox.open()

    def round(self, *, is_last: bool = False) -> Round:
        """Gives the feed what is new. The round that `is_last` also closes it."""
        was_waiting = self._parser.trouble
        poll = self.source.read(is_last)
        outcomes = self._parser.parse(poll.lines)
        if is_last:
            outcomes += self._parser.give_up()
        unreadable = _unreadable(outcomes)
        for prepare in self._plan.preparations:
            outcomes = list(prepared(outcomes, prepare))
        with self._feed.lock:
            try:
                answers = [self._posted(self._take(outcomes, unreadable))] if outcomes else []
                answers += self._moved_on(poll.is_current, is_last)
            except _UnfitError:
                raise
            except Exception:
                self._remember()  # The feed has the records all the same.
                raise
            self._is_saved &= not answers
            self.keep()
        self.source.acknowledge()
        self.outbox.release()
        if self._parser.trouble and not was_waiting:
            self._unheard.append(self._parser.trouble)
        while self._unheard:
            warn(self._unheard.pop(0))
        return Round(poll, answers)

    def keep(self) -> None:
        """Notes how far we are, and saves the checkpoint if anything has changed."""
        with self._feed.lock:
            self._remember()
            self._save()

    def close(self, *, for_good: bool = False) -> None:
        """Lets go of the source, the destinations and the checkpoint."""
        self.source.close(for_good)
        self.outbox.close()
        self._claim = None

    def _take(self, outcomes: list[Outcome], unreadable: int) -> Any:
        """A feed that refuses all of its first records does not fit the source, and must not use it up.

        So many of the outcomes are of `unreadable` lines, which say nothing about the feed.
        """
        self.count += len(outcomes) - _unreadable(outcomes)
        answer = self._feed.take(outcomes)
        self._is_proven |= self._feed.accepted > 0
        if not self._is_proven and len(outcomes) > unreadable:
            self._refused += len(outcomes) - unreadable
            if self._refused >= ENOUGH_LINES:
                record, reason, _ = self._feed.set_aside.filter(held=False).row(-1)
                raise _UnfitError(
                    f"The feed refuses all of the first {self._refused:,} records of {self.source.name}, such as "
                    f"{record}: {reason} by= and prepare= give records another shape."
                )
        return answer

    def _moved_on(self, is_current: bool, is_last: bool) -> list[Any]:
        """The answers to the passing of time, and to the end."""
        answers = []
        if self._plan.clock and is_current:  # While the source is behind, the present would make its records late.
            with suppress(PassedTimeError):
                answers.append(self._posted(self._feed.advance(self._plan.clock())))
        if is_last:
            answers.append(self._posted(self._feed.close()))
        return answers

    def _posted(self, answer: Any) -> Any:
        texts = self._traits.messages(answer)
        self.outbox.post(texts)
        self.recent.extend(texts)
        self.revision += 1
        if self._traits.result is None:
            self.answers.add(answer)
        return answer

    def _remember(self) -> None:
        place = {"source": self.source.place, "parser": self._parser.place, "outbox": self.outbox.place}
        everything = place | {"count": self.count, "is_proven": self._is_proven, "notes": dict(self._notes)}
        if everything != self._remembered:
            places.remember(self._feed, str(self._plan.source), everything)
            self._remembered, self._is_saved = everything, False

    def _save(self) -> None:
        if self._plan.checkpoint is not None and not self._is_saved:
            self._feed.save(self._plan.checkpoint)
        self._is_saved = True

    def _report(self, note: str) -> None:
        """A note that differs from an earlier one only in its numbers takes that one's place."""
        kind = re.sub(r"\d[\d,.]*|s\b", "", note)
        if kind not in self._notes and len(self._notes) < _MOST_NOTES:
            self._unheard.append(note)
        if kind in self._notes or len(self._notes) < _MOST_NOTES:
            self._notes[kind] = note


class _UnfitError(DataError):
    """The source's records are not what the feed takes."""


def _unreadable(outcomes: list[Outcome]) -> int:
    return sum(isinstance(outcome, Unreadable) for outcome in outcomes)


def _reader(plan: Plan, rows: str) -> StretchReader:
    source = plan.source
    if isinstance(source, Topic):
        return StretchReader(f"The messages on {source}", source.topic, plan.hints, rows)
    hints = {"header": 1} | plan.hints  # A stretch of rows cannot show where the file's header is.
    return StretchReader(f"The new rows of {source}", source.stem, hints, rows)
