import threading

import pytest


@pytest.fixture(scope="session")
def strict():
    """One strict provider for the whole run. Call `reset` before a test that reads its calls."""
    # Imported here because it loads four SDKs, which most test runs do not need.
    from tests.strict_provider.provider import StrictProvider

    with StrictProvider() as provider:
        threading.Thread(target=provider.serve_forever, args=[0.05], daemon=True).start()
        yield provider
        provider.shutdown()
