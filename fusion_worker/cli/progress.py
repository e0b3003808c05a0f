"""Progress on standard error: a bar on a terminal, and an occasional line in a log."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import TypeVar

from fusion_worker.reports.progress import Progress
from fusion_worker.reports.terminal import printable

LOG_INTERVAL_SECONDS = 5.0

_Group = TypeVar("_Group", bound=Sized)


@contextmanager
def progress() -> Iterator[Progress]:
    """Gives `show(stage, done, total)`. The bar is gone when the block ends, so print results after it."""
    if not sys.stderr.isatty():
        yield _log_lines()
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[count]}"),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        tasks: dict[str, bars.TaskID] = {}

        def show(stage: str, done: int, total: int | None) -> None:
            if stage not in tasks:
                while tasks:
                    bar.remove_task(tasks.popitem()[1])
                tasks[stage] = bar.add_task(printable(stage), total=total, count="")
            bar.update(tasks[stage], completed=done, total=total, count=_count(done, total))

        yield show


def tracked(
    groups: Iterable[_Group], show: Progress, stage: str, total: int | None = None
) -> Iterator[_Group]:
    """Pass batches through, showing how many probes have gone by."""
    done = 0
    show(stage, done, total)
    for group in groups:
        yield group
        done += len(group)
        show(stage, done, total)


def _count(done: int, total: int | None) -> str:
    return f"{done:,}" if total is None else f"{done:,} of {total:,}"


def _log_lines() -> Progress:
    due = time.monotonic() + LOG_INTERVAL_SECONDS

    def show(stage: str, done: int, total: int | None) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + LOG_INTERVAL_SECONDS
            print(f"{printable(stage)}: {_count(done, total)}", file=sys.stderr, flush=True)

    return show
