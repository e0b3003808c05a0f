import pytest

from tests.running import Deployment


@pytest.fixture
def deployment(broker, tmp_path):
    with Deployment(broker, tmp_path, ["face", "finger"], topics={"partitions": 1}) as deployment:
        yield deployment
