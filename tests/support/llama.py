import subprocess
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import httpx2
import pytest

from config.cluster import free_port
from tests.support import tiny_model
from tests.support.programs import eventually, required


@contextmanager
def serving(folder, slots=1):
    """A provider with a real prefix cache, which holds the last request of each slot.

    It speaks Anthropic's API at `.url` and OpenAI's at `.url + "/v1"`.
    """
    program = required("llama-server", "install `llama.cpp` from conda-forge or Homebrew.")
    tiny_model.write(folder / "tiny.gguf")
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    options = f"-m tiny.gguf --host 127.0.0.1 --port {port} -t 1 -n 8 --cache-ram 0"
    options += f" -np {slots} -c {slots * 32_768}"
    with (folder / "log").open("w") as log:
        server = subprocess.Popen([program, *options.split()], cwd=folder, stdout=log, stderr=log)

    def healthy():
        assert server.poll() is None, (folder / "log").read_text()
        with suppress(httpx2.TransportError):
            return httpx2.get(f"{url}/health").is_success

    try:
        eventually(healthy)
        yield SimpleNamespace(url=url)
    finally:
        server.kill()
        server.wait()


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("llama")) as server:
        yield server
