"""Joins and fuses the ranked lists of biometric matchers.

Names are imported on first use, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fusion_worker.client import Client as Client
    from fusion_worker.errors import FusionError as FusionError
    from fusion_worker.errors import InputError as InputError
    from fusion_worker.errors import SettingsError as SettingsError
    from fusion_worker.evaluation.comparing import evaluate as evaluate
    from fusion_worker.evaluation.contenders import Variant as Variant
    from fusion_worker.evaluation.fitting import fit as fit
    from fusion_worker.evaluation.report import write_report as write_report
    from fusion_worker.evaluation.results import Evaluation as Evaluation
    from fusion_worker.files.archive import Archive as Archive
    from fusion_worker.files.truth import read_truth as read_truth
    from fusion_worker.fuser import Fuser as Fuser
    from fusion_worker.fuser import read_rankings as read_rankings
    from fusion_worker.fusion.model import Model as Model
    from fusion_worker.messages import DeadLetter as DeadLetter
    from fusion_worker.messages import Ranking as Ranking
    from fusion_worker.messages import Result as Result

_NAMES_BY_MODULE = {
    "client": ("Client",),
    "errors": ("FusionError", "InputError", "SettingsError"),
    "evaluation.comparing": ("evaluate",),
    "evaluation.contenders": ("Variant",),
    "evaluation.fitting": ("fit",),
    "evaluation.report": ("write_report",),
    "evaluation.results": ("Evaluation",),
    "files.archive": ("Archive",),
    "files.truth": ("read_truth",),
    "fuser": ("Fuser", "read_rankings"),
    "fusion.model": ("Model",),
    "messages": ("DeadLetter", "Ranking", "Result"),
}
__all__ = [name for names in _NAMES_BY_MODULE.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
