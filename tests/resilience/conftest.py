from random import Random

import pytest
from support.bench import Bench


@pytest.fixture
def long(request):
    return request.config.getoption("--long")


@pytest.fixture
def chance(request):
    """The same numbers for the same test and --seed."""
    return Random(f"{request.node.name} {request.config.getoption('--seed')}")


@pytest.fixture
def bench(tmp_path, monkeypatch):
    with Bench(tmp_path.resolve()) as made:
        monkeypatch.setenv("EVERYRUN_STORE", str(made.store))
        yield made
