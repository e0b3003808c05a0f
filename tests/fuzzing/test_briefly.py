import contextlib
import importlib
import itertools
import random

import pytest

from tests.fuzzing import TARGETS


@pytest.mark.parametrize("target", TARGETS)
def test_a_seeded_stretch_of_each_fuzzer_finds_nothing(target):
    with contextlib.closing(
        importlib.import_module(f"tests.fuzzing.{target}").cases(random.Random(0))
    ) as cases:
        outcomes = list(itertools.islice(cases, 2500))
    assert sum(outcomes) > 100
    assert target == "keys" or not all(outcomes)
