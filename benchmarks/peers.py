"""MLflow and Phoenix, each in its own environment: on loopback, with auth, calling nobody."""

import base64
import json
import os
import secrets
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import httpx2

from config.launcher.cluster import Cluster, find_free_port
from config.launcher.home import Home
from tests.support.programs import serving
from tests.support.rest import ok

ENVIRONMENTS = Path(__file__).parents[1] / ".tools/peers"
QUIET = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_TELEMETRY_ENABLED": "false",
}


class Peer(ABC):
    requirements: tuple[str, ...]
    authorization: str
    health: str
    replicas = 1

    def __init__(self, python: str) -> None:
        self.name = type(self).__name__
        self.python = python
        self.environment = ENVIRONMENTS / self.name.lower()
        self.secret = f"a1{secrets.token_hex(24)}"

    def install(self) -> None:
        if not (self.environment / "bin" / self.name.lower()).exists():
            subprocess.run([self.python, "-m", "venv", self.environment], check=True)
            pip = self.environment / "bin/pip"
            subprocess.run([pip, "install", "--quiet", *self.requirements], check=True)

    @contextmanager
    def running(self, replicas: int = 1) -> Iterator[list[httpx2.Client]]:
        """A client for each replica, on a cluster like the one that `up` runs."""
        self.install()
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self.database_url = stack.enter_context(Cluster(Home(folder / "database")).running())
            yield [self._start(stack, folder) for _ in range(replicas)]

    def _start(self, stack: ExitStack, folder: Path) -> httpx2.Client:
        port = find_free_port()
        url, programs = f"http://127.0.0.1:{port}", self.environment / "bin"
        arguments, settings = self.command(folder, port)
        env = os.environ | QUIET | settings | {"PATH": f"{programs}:{os.environ['PATH']}"}
        stack.enter_context(serving(arguments, f"{url}{self.health}", folder, env))
        headers = {"Authorization": self.authorization, "x-mlflow-experiment-id": "0"}
        return httpx2.Client(base_url=url, headers=headers, timeout=600)

    @abstractmethod
    def command(self, folder: Path, port: int) -> tuple[list[str], dict[str, str]]: ...

    @abstractmethod
    def save(self, client: httpx2.Client, document: dict[str, Any]) -> str:
        """Save a prompt, and give the path that fetches it."""


class MLflow(Peer):
    requirements = ("mlflow[auth]==3.19.*", "psycopg2-binary", "uvloop", "httptools")
    health = "/health"

    def command(self, folder: Path, port: int) -> tuple[list[str], dict[str, str]]:
        self.authorization = "Basic " + base64.b64encode(f"admin:{self.secret}".encode()).decode()
        database = self.database_url.replace("://", "+psycopg2://")
        (folder / "auth.ini").write_text(
            f"[mlflow]\ndefault_permission = READ\ndatabase_uri = {database}\n"
            f"admin_username = admin\nadmin_password = {self.secret}\n"
            "auth_cache_ttl_seconds = 600\n"
        )
        command = f"mlflow server --host 127.0.0.1 --port {port} --workers 2 --app-name basic-auth"
        return command.split(), {
            "MLFLOW_AUTH_CONFIG_PATH": str(folder / "auth.ini"),
            "MLFLOW_BACKEND_STORE_URI": database,
            "MLFLOW_FLASK_SERVER_SECRET_KEY": self.secret,
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }

    def save(self, client: httpx2.Client, document: dict[str, Any]) -> str:
        api = "/api/2.0/mlflow"
        prompt = {"name": "bench", "tags": [{"key": "mlflow.prompt.is_prompt", "value": "true"}]}
        ok(client.post(f"{api}/registered-models/create", json=prompt))
        text = {"key": "mlflow.prompt.text", "value": json.dumps(document)}
        version = {"name": "bench", "source": "dummy-source", "tags": [*prompt["tags"], text]}
        ok(client.post(f"{api}/model-versions/create", json=version))
        return f"{api}/model-versions/get?name=bench&version=1"


class Phoenix(Peer):
    requirements = ("arize-phoenix[pg]==20.26.*", "opentelemetry-sdk<1.46")
    health = "/healthz"
    replicas = 2  # It has no setting for workers.

    def install(self) -> None:
        super().install()
        # Its gRPC port would listen on every interface, whatever PHOENIX_HOST says.
        [grpc] = self.environment.glob("lib/*/site-packages/phoenix/server/grpc_server.py")
        source = grpc.read_text()
        grpc.unlink()  # An installer may have linked it to a shared cache.
        grpc.write_text(source.replace("[::]:", "127.0.0.1:"))

    def command(self, folder: Path, port: int) -> tuple[list[str], dict[str, str]]:
        self.authorization = f"Bearer {self.secret}"
        return ["phoenix", "serve"], {
            "PHOENIX_ADMIN_SECRET": self.secret,
            "PHOENIX_ENABLE_AUTH": "true",
            "PHOENIX_GRPC_PORT": str(find_free_port()),
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_PORT": str(port),
            "PHOENIX_SECRET": self.secret[::-1],
            "PHOENIX_SQL_DATABASE_URL": self.database_url,
            "PHOENIX_WORKING_DIR": str(folder),
        }

    def save(self, client: httpx2.Client, document: dict[str, Any]) -> str:
        version = {
            "model_provider": "OPENAI",
            "model_name": "gpt-4o",
            "template": {
                "type": "chat",
                "messages": [{"role": "system", "content": json.dumps(document)}],
            },
            "template_type": "CHAT",
            "template_format": "NONE",
            "invocation_parameters": {"type": "openai", "openai": {}},
        }
        saved = client.post("/v1/prompts", json={"prompt": {"name": "bench"}, "version": version})
        return f"/v1/prompt_versions/{ok(saved)['data']['id']}"


ALL = (MLflow, Phoenix)
