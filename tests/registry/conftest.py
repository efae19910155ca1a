import pytest


@pytest.fixture(autouse=True)
def _no_checks(request, settings):
    """The lint and the forecast are slow, and most of these tests are about neither."""
    if "real_checks" not in request.fixturenames:
        settings.GATE_CHECKS = []


@pytest.fixture
def real_checks():
    """Keeps the gate's checks as they are on a server."""
