"""What holds on every page."""

import csv
import io
import os
import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils.html import escape

from metrics.rollups import pipeline
from registry import clock
from tests.dashboard.scene import FORMULA, MARKUP, add_rows, document, send, spoil

pytestmark = pytest.mark.slow


def is_file(address):
    return ".csv" in address


def test_markup_stays_text_on_every_page_and_a_formula_in_every_file(cast, pages, signed_in):
    client = signed_in(cast.admin)
    showing, defusing = set(), set()
    for name, address in pages.items():
        response = client.get(address)
        assert response.status_code == 200, address
        text = response.getvalue().decode()
        if is_file(address):
            cells = [cell for row in csv.reader(io.StringIO(text)) for cell in row]
            assert not any(cell.startswith("=") for cell in cells), address
            defusing |= {name} if f"'{FORMULA}" in text else set()
        else:
            assert "<img src=x" not in text, address
            showing |= {name} if escape(MARKUP) in text else set()
    assert showing >= {"index", "prefix", "diff", "editor", "change", "document", "report", "audit"}
    assert showing >= {"usage", "sources", "prices", "teams", "tokens", "fragment", "deliveries"}
    assert showing >= {"uploads", "upload_preview", "upload_void", "batches"}
    assert defusing >= {"changes_csv", "usage_csv"}


def test_query_counts_do_not_grow_with_the_number_of_rows(cast, pages, signed_in):
    def counts():
        found = {}
        for name in ("advice", "report"):  # Each stores the advice that it works out.
            client.get(pages[name])
        for name, address in pages.items():
            with CaptureQueriesContext(connection) as queries:
                client.get(address).getvalue()
            found[name] = len(queries)
        return found

    client = signed_in(cast.admin)
    few = counts()
    for name in ("second", "third"):
        add_rows(cast, name)
        spoil(cast, cast.add_prefix(name))
        cast.release(document(name), "staging")
    grown = {page: (few[page], n) for page, n in counts().items() if n > few[page]}
    assert not grown


def test_a_new_install_shows_no_zero_for_what_is_unknown(cast, signed_in):
    client = signed_in(cast.admin)
    for page in ("prefixes", "prefixes/support", "usage", "sources", "reports", "prices", "advice"):
        text = client.get(f"/admin/{page}/").text
        assert "$0" not in text
        assert "0.0%" not in text
    for page in ("document", "versions", "settings", "edit"):
        assert client.get(f"/admin/prefixes/support/{page}/").status_code == 200


def test_the_first_steps_can_be_copied_and_run(cast, live_server, signed_in, tmp_path):
    client, host = signed_in(cast.admin), {"Host": live_server.url.removeprefix("http://")}
    snippets = re.findall("<pre>(.*?)</pre>", client.get("/admin/", headers=host).text, re.DOTALL)
    assert len(snippets) == 3
    (tmp_path / "prompt.txt").write_text("Be brief.")
    script = "\n".join(snippets).replace("YOUR_TOKEN", cast.admin.secret)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env={"PATH": path}, check=True)
    pipeline.process_all()
    assert "<strong>98.0%</strong>" in client.get("/admin/").text


def test_the_prefix_page_gives_each_release_its_hit_rate_per_model(cast, signed_in):
    start = clock.now() - timedelta(hours=2)
    with clock.freeze_time(start):
        release = cast.release(document("Hello."))
    send(cast, release.version, start, 3, read=3600)
    send(cast, release.version, start, 1, model="own-model", uncached=50, reported=False)
    page = signed_in(cast.viewer).get("/admin/prefixes/support/")
    [(shown, rows)] = page.context["releases"]
    assert (shown, [row["model"] for row in rows]) == (release, ["claude-sonnet-4-6", "own-model"])
    assert "<b>90.0%</b><small>10.8k of 12.0k</small>" in page.text
    assert "not reported" in page.text
    assert [mark.label for mark in page.context["chart"].marks] == ["R1"]
    assert "You cannot edit support. Ask editor or owner or an admin." in page.text


def test_the_waterfall_leads_from_one_week_to_the_next(cast, pages, signed_in):
    charts = signed_in(cast.admin).get("/admin/reports/current/").context["waterfalls"]
    assert [chart.unit for chart in charts] == ["percent", "usd"]
    for chart in charts:
        *steps, last = chart.series[0].values
        assert sum(steps) == pytest.approx(last)


def test_filters_narrow_a_list_and_its_file_and_offer_only_what_may_be_seen(cast, signed_in):
    cast.release("One", reason="wanted")
    cast.release("Two", "staging", reason="unwanted")
    hidden = cast.add_prefix("private")
    cast.release("Three", prefix=hidden)
    hidden.grants.all().delete()
    client = signed_in(cast.viewer)
    today = clock.now().date()
    for address in ("/admin/releases/", "/admin/releases.csv", "/admin/changes/"):
        query = {"environment": "production", "created_at__date__gte": today, "q": ""}
        text = client.get(address, query).getvalue().decode()
        assert ("wanted" in text, "unwanted" in text, "private" in text) == (True, False, False)
    later = {"created_at__date__gte": today + timedelta(days=1)}
    assert "Nothing matches" in client.get("/admin/audit/", later).text


BAD_ADDRESSES = {
    "?days=0": 400,
    "?days=many": 400,
    "?start=0001-01-01": 400,
    "?start=2026-02-02&end=2026-01-01": 400,
    "usage/?by=colour": 400,
    "usage/?p=99999999999999999999": 200,
    "audit/?created_at__date__gte=soon": 400,
    "audit/?q=%00": 400,
    "audit/?o=99.-7&p=x&all=1": 200,
    "tokens/?digest__startswith=a": 400,
    "accounts/?password__startswith=a": 400,
    "changes/99999999999999999999/": 404,
    "prefixes/%00/": 400,
    "prefixes/%ED%A0%80/": 404,
    "prefixes/support/versions/99999999999999999999/": 404,
    "prefixes/support/environments/production/rollback/": 409,
    "prefixes/support/environments/production/canary/": 409,
    "prefixes/support/environments/nowhere/rollback/": 404,
    "diff/": 404,
    "reports/2026-W99/": 400,
    "reports/last.exe": 404,
    "reports/?revision=5": 404,
    "calculator/?prefix_tokens=-1&calls_per_day=nan": 200,
    "calculator/?prefix_tokens=0&turn_tokens=0": 200,
    "calculator/?model=unheard-of": 200,
}


def test_a_bad_address_gets_a_refusal_and_never_a_server_error(cast, signed_in):
    client = signed_in(cast.admin)
    found = {address: client.get(f"/admin/{address}").status_code for address in BAD_ADDRESSES}
    assert found == BAD_ADDRESSES
