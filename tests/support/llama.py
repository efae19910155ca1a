import subprocess
from contextlib import suppress
from types import SimpleNamespace

import httpx2
import pytest

from config.cluster import free_port
from tests.support import tiny_model
from tests.support.programs import eventually, required


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """A provider with a real prefix cache, which holds the last request and no other.

    It speaks Anthropic's API at `.url` and OpenAI's at `.url + "/v1"`.
    """
    program = required("llama-server", "install `llama.cpp` from conda-forge or Homebrew.")
    folder = tmp_path_factory.mktemp("llama")
    tiny_model.write(folder / "tiny.gguf")
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    options = f"-m tiny.gguf --host 127.0.0.1 --port {port} -c 32768 -np 1 -t 1 -n 8 --cache-ram 0"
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
