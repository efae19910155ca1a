from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from config.launcher.cluster import find_free_port
from tests.support import programs, tiny_model


@contextmanager
def serving(folder, slots=1):
    """A provider with a real prefix cache, which holds the last request of each slot.

    It speaks Anthropic's API at `.url` and OpenAI's at `.url + "/v1"`.
    """
    program = programs.required("llama-server", "install `llama.cpp` from conda-forge or Homebrew.")
    tiny_model.write(folder / "tiny.gguf")
    port = find_free_port()
    url = f"http://127.0.0.1:{port}"
    options = f"-m tiny.gguf --host 127.0.0.1 --port {port} -t 1 -n 8 --cache-ram 0"
    options += f" -np {slots} -c {slots * 32_768}"
    with programs.serving([program, *options.split()], f"{url}/health", folder):
        yield SimpleNamespace(url=url)


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("llama")) as server:
        yield server
