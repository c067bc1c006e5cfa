"""Chooses how files are read: in memory for an exact report, through the engine for intervals, or on Spark."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from streamwatch.analysis import Options, Report, analyze_events, analyze_summaries
from streamwatch.engine.finite.collect import collect
from streamwatch.engine.finite.spark import summarize_parquet
from streamwatch.errors import InputError
from streamwatch.events import wanted
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.sources.files import Files
from streamwatch.sources.table import RecordTable
from streamwatch.summary import Summary
from streamwatch.times import Millis, wall_clock


@dataclass(frozen=True)
class FileRun:
    paths: Sequence[str]
    settings: Settings
    columns: Sequence[str] = ()  # Each has to be in some file.
    as_of: Millis | None = None
    spark: bool = False
    read: Callable[[Files], Iterable[RecordTable]] = iter  # May show the progress.
    warn: Callable[[Mapping[str, int], int], None] = lambda _rejected, _skipped: None

    def __post_init__(self) -> None:
        if not self.paths:
            raise InputError("name at least one file, or - for standard input")

    def open(self) -> Files:
        return Files(self.paths, self.settings, partial(wanted, self.settings), self.columns)

    def report(self, options: Options) -> Report:
        """Analyse the rows exactly or, on Spark, their summaries. The report itself lists the rejections."""
        settings, every = self.settings, options.slice_every
        if not self.spark:
            (files := self.open()).start_hashing()
            read = collect(self.read(files), settings, self.as_of, wall_clock())
            self.warn({}, read.skipped)
            return analyze_events(read.events, settings, options, read.rejected, files.sha256())
        found = summarize_parquet(
            self.paths, settings, by_interval=bool(every), every=every, as_of=self.as_of, columns=self.columns
        )
        self.warn({}, found.skipped)
        slices = {
            key: [(start, start + every, summary) for start, summary in intervals.items()]
            for key, intervals in found.intervals.items()
            if every
        }
        return analyze_summaries(
            found.whole(), settings, options, slices, rejected=found.rejected, latest=found.latest
        )

    def intervals(self) -> Iterator[tuple[SeriesKey, dict[Millis, Summary]]]:
        """Yield each series' summaries by the start of their interval, in order."""
        from streamwatch.engine.finite.replay import Replay  # It loads SQLAlchemy, which a report can spare.

        if self.spark:
            settings = self.settings.model_copy(update={"reservoir": 0})
            found = summarize_parquet(self.paths, settings, pair_wait=settings.pair_wait)
            self.warn(found.rejected, found.skipped)
            yield from found.intervals.items()
            return
        with Replay(self.settings) as engine:
            engine.read(self.read(self.open()))
            self.warn(engine.rejected, engine.skipped)
            for key in engine.series():
                yield key, {one.start: one.summary for one in engine.intervals(key)}
