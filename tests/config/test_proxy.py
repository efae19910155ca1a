"""The server behind nginx with TLS, set up as the manual says."""

import ssl
import subprocess

import httpx2
import pytest

from config.launcher.cluster import find_free_port
from tests.docs.pages import ROOT, examples
from tests.support import rest
from tests.support.programs import eventually, required

CERTIFICATE = (
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1 "
    "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
)
# Under root, nginx's worker cannot reach these folders, so a body that went to disk is a 500.
NGINX = """daemon off; pid pid; error_log stderr; events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server {
        listen 127.0.0.1:%d ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
        %s
    }
}"""


@pytest.fixture
def proxied(new_stack, migrated_home, tmp_path):
    """A stack, and the options with which an HTTP client reaches it through the proxy."""
    nginx, port = required("nginx", "`apt-get install nginx-light`."), find_free_port()
    url = f"https://127.0.0.1:{port}"
    settings = {"PREFIXLEDGER_PUBLIC_URL": url, "GRANIAN_LOG_ACCESS_ENABLED": "true"}
    stack = new_stack(migrated_home("proxied"), **settings)
    [block] = (each for each in examples(ROOT / "docs/operations.md") if each.language == "nginx")
    location = block.code.replace("8000", str(stack.port))
    (tmp_path / "nginx.conf").write_text(NGINX % (port, location))
    subprocess.run(["openssl", *CERTIFICATE.split()], cwd=tmp_path, check=True, capture_output=True)
    with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as proxy:
        try:
            eventually((tmp_path / "pid").exists)
            yield stack, url, ssl.create_default_context(cafile=tmp_path / "cert.pem")
        finally:
            proxy.terminate()


def test_people_and_agents_work_through_the_proxy(proxied):
    stack, url, trust = proxied
    assert httpx2.get(f"{stack.url}/admin/").headers["Location"].startswith("https://")

    browser = rest.sign_in(url, stack.password, verify=trust, headers={"Origin": url})
    assert all(cookie.secure for cookie in browser.cookies.jar)
    form = {"name": "by-form", "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
    page = browser.post("/admin/new-prefix/", data=form)
    assert page.status_code == 200
    assert str(page.url).startswith(f"{url}/admin/prefixes/by-form/")
    assert "max-age" in page.headers["Strict-Transport-Security"]

    api = httpx2.Client(base_url=f"{url}/api/v1", headers=stack.api().headers, verify=trust)
    api.timeout = 60
    rest.run_the_loop(api)
    assert rest.ok(api.get("/prefixes?limit=1"))["next"].startswith(url)
    logged = rest.events("loop@1", "large", 1)[0] | {"prompt": "private " * 500_000}
    assert rest.ok(api.post("/usage", json=[logged]))["accepted"] == 1
    assert api.post("/prefixes", content=b" " * 65 * 2**20).status_code == 413
    assert "GET /api/v1/diff" in stack.log
