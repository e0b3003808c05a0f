"""How long work tells of its progress. The commands show it, and the Python API by default does not."""

from collections.abc import Callable
from typing import TypeAlias

# Called with the stage of the work, how much of it is done, and how much there is, if that is known.
Progress: TypeAlias = Callable[[str, int, int | None], None]


def unwatched(stage: str, done: int, total: int | None) -> None:
    """The `Progress` that shows nothing."""
