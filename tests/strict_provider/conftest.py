import pytest


@pytest.fixture(autouse=True)
def _reset(strict):
    strict.reset()
