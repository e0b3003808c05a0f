"""What a fit learns, as the model file holds it."""

import zlib
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from fusion_worker.plugin import SettingsError

FORMAT_VERSION = 2
FOLDS = 5

# An entry's position says how far it stands out in its list, in whole steps from -REACH to REACH units.
STEPS_PER_UNIT = 1024
REACH = 24
KNOTS = 2 * REACH + 1

# How a list is read. UNREAD is a matcher that did not search, or whose lists say nothing.
UNREAD, BY_RANK, BY_SCORE = range(3)


class Scale(msgspec.Struct, frozen=True):
    """Where a matcher's best strangers score, and how that varies from one search to the next."""

    # The place whose score shows a search's level; 0 if lists are too short or end at a threshold.
    anchor_place: float
    level: float
    # How far a search's own anchor is trusted over the usual one, from 0 to 1.
    level_weight: float
    # The rise in score that makes a stranger e times rarer.
    unit: float
    # The mean height of a list's middle above its anchor, and the power with which the unit follows it.
    spread: float
    spread_power: float
    # The change in the unit's log for each unit by which a search's anchor is above the level.
    level_power: float
    # A list whose anchor, or last score, is outside these bounds is not on the scale that was learned.
    lowest: float
    highest: float


class Profile(msgspec.Struct, frozen=True):
    """One matcher."""

    # Entries below this place count as unlisted. 0 for a matcher that is given no say.
    depth: int
    # A shorter list than this is unlike the training data.
    shortest: int
    gallery_size: float
    gallery_size_sent: bool
    miss_rate: float
    # Its absence can change an answer. False only where the data showed its lists to be noise.
    matters: bool
    scale: Scale | None


class Packed(msgspec.Struct, frozen=True):
    """An array of whole numbers, deflated. In JSON its bytes are base64."""

    shape: list[int]
    deflated: bytes

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Packed":
        # Bytes of equal significance compress far better side by side.
        planes = array.astype("<i8").reshape(-1, 1).view(np.uint8).T
        return cls(list(array.shape), zlib.compress(planes.tobytes()))

    def array(self) -> NDArray[np.int64]:
        planes = np.frombuffer(zlib.decompress(self.deflated), np.uint8).reshape(8, -1)
        return planes.T.copy().view("<i8").reshape(self.shape)


class Hubs(msgspec.Struct, frozen=True):
    """Personal data: whoever has an id can look it up."""

    keys: Packed  # hashes of gallery ids, sorted
    hubness: Packed  # (matcher, key), in steps


class Parameters(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    notes: list[str] = []
    enrolled_share: float
    # The unenrolled probes in `sample` include some made by removing the mate.
    synthetic_unenrolled: bool
    profiles: list[Profile]
    # (matcher, matcher): 0 where strangers coincide by chance alone, 1 for a duplicate.
    dependence: list[list[float]]
    # (fold, reading, matcher, knot): log-likelihood ratios in steps. Fold f's were fitted without its
    # people; the last were fitted on everyone.
    curves: Packed
    sample: dict[str, Packed]
    hubs: Hubs | None = None


def read_parameters(parameters: dict[str, Any]) -> Parameters:
    version = parameters.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise SettingsError(
            f"the calibrated model has format_version {version}, and this release reads {FORMAT_VERSION}"
        )
    try:
        return msgspec.convert(parameters, Parameters)
    except msgspec.ValidationError as error:
        raise SettingsError(f"the calibrated model is damaged: {error}") from None
