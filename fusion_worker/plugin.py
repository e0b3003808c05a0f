"""The public API for plugins. The built-in ones import nothing else from this package."""

from fusion_worker.align.batch import FAILED, OK, SKIPPED, TIMED_OUT, Batch
from fusion_worker.align.reshape import concatenate, cut, keep_entries, select, silence
from fusion_worker.align.training import Training
from fusion_worker.align.unenrolled import list_depths, with_unenrolled
from fusion_worker.compiled import BoolArray, FloatArray, IntArray, kernel, step
from fusion_worker.decode.formats import MessageFormat, from_json
from fusion_worker.errors import InputError, SettingsError, suggestion
from fusion_worker.fusion.order import places, top
from fusion_worker.fusion.partitioning import ABSENT, Partitioning
from fusion_worker.fusion.registry import hookimpl, installed
from fusion_worker.fusion.strategy import ProbeLists, Strategy, StrategyOptions
from fusion_worker.messages import Decision, Ranking

__all__ = [
    "ABSENT",
    "FAILED",
    "OK",
    "SKIPPED",
    "TIMED_OUT",
    "Batch",
    "BoolArray",
    "Decision",
    "FloatArray",
    "InputError",
    "IntArray",
    "MessageFormat",
    "Partitioning",
    "ProbeLists",
    "Ranking",
    "SettingsError",
    "Strategy",
    "StrategyOptions",
    "Training",
    "concatenate",
    "cut",
    "from_json",
    "hookimpl",
    "installed",
    "keep_entries",
    "kernel",
    "list_depths",
    "places",
    "select",
    "silence",
    "step",
    "suggestion",
    "top",
    "with_unenrolled",
]
