import os

import pytest


@pytest.fixture(scope="session")
def python():
    return os.environ.get("PREFIXLEDGER_TEST_INTEGRATIONS") or pytest.skip(
        "Install tests/integrations/requirements.txt in an environment of its own, and set "
        "PREFIXLEDGER_TEST_INTEGRATIONS to its python."
    )
