"""The pages in Chromium, as different people use them."""

from datetime import timedelta

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from prefixledger.documents.document import Document
from registry import clock
from tests.dashboard import scene

PASSWORD = "a long test password"
PATIENCE = 60_000
# Between them these hold every component that the other pages are made of.
DISTINCT = """index prefix document settings editor diff change rollback
changes fragment report usage calculator sources team""".split()  # noqa: SIM905
FITS_ON_ONE_LINE = """(figure, text) => {
    figure.textContent = text;
    const [line, ...more] = figure.getClientRects();
    return !more.length && line.right <= figure.parentElement.getBoundingClientRect().right;
}"""

expect.set_options(timeout=PATIENCE)


@pytest.fixture
def visit(browser, live_server, cast, signed_in):
    """Opens a page as somebody. Any console message, dialog or request elsewhere fails the test."""
    contexts, faults = [], []

    def open_page(person, address):
        contexts.append(context := browser.new_context(base_url=live_server.url))
        context.set_default_timeout(PATIENCE)
        if person:
            session = signed_in(person).cookies["sessionid"].value
            context.add_cookies([{"name": "sessionid", "value": session, "url": live_server.url}])
        page = context.new_page()
        page.on("console", lambda message: faults.append(f"{page.url}: {message.text}"))
        page.on("pageerror", lambda error: faults.append(f"{page.url}: {error}"))
        page.on("request", lambda r: r.url.startswith(live_server.url) or faults.append(r.url))
        page.goto(address)
        return page

    open_page.faults = faults
    yield open_page
    for context in contexts:
        context.close()
    assert not faults, "\n".join(faults)


def press(page, name):
    page.get_by_role("button", name=name).click()


def serious_findings(page, within=None):
    return [
        f"{page.url}: {found['id']} at {found['nodes'][0]['html'][:120]}"
        for found in Axe().run(page, within).response["violations"]
        if found["impact"] in ("serious", "critical")
    ]


def sign_in(page, person):
    person.user.set_password(PASSWORD)
    person.user.save()
    page.get_by_label("Username").fill(person.user.username)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")
    expect(page.get_by_role("navigation", name="Pages")).to_be_visible()


def test_an_editor_fixes_a_clock_and_proposes_and_an_owner_releases(cast, visit):
    with clock.freeze_time(start := clock.now() - timedelta(hours=4)):
        live = cast.release(scene.document("Hello.")).version
    scene.send(cast, live, start, 200, read=2200)
    page = visit(None, "/")
    assert not serious_findings(page)
    sign_in(page, cast.editor)
    page.get_by_role("link", name="support").click()
    page.get_by_role("link", name="Edit", exact=True).click()

    page.get_by_label("Text of persona").fill("It is {{now}}.\nHello.")
    press(page, "Add a variable")
    page.keyboard.type("now")
    daily = page.locator(".stat", has_text="Daily cost").locator("strong")
    expect(page.get_by_text("Error:")).to_be_attached()
    dear = float(daily.inner_text().removeprefix("+$"))
    assert dear > 1
    expect(page.locator(".stat", has_text="One-off cost")).to_contain_text("The rewrite recurs")

    press(page, "Apply the fix")
    expect(page.get_by_text("No findings.")).to_be_visible()
    expect(page.get_by_label("Tail", exact=True)).to_have_value("It is {{now}}.")
    assert float(daily.inner_text().removeprefix("+$")) < dear / 50
    expect(page.get_by_text("The rewrite recurs")).to_have_count(0)
    for width in (360, 1100, 1440, 1280):
        page.set_viewport_size({"width": width, "height": 720})
        for amount in ("+$0.0124", "+$12,345.67"):
            assert daily.evaluate(FITS_ON_ONE_LINE, amount), (width, amount)
    page.get_by_label("What changed, and why").fill("Tell the time")
    press(page, "Propose for")
    expect(page.get_by_text("Waiting for owner")).to_be_visible()

    page = visit(cast.owner, "/admin/")
    page.get_by_role("link", name="Review", exact=True).click()
    press(page, "Approve")
    press(page, "Release to production")
    expect(page.get_by_text("Released.")).to_be_visible()
    assert cast.environment().live_version.document.tail == "It is {{now}}."


def test_the_fix_shows_what_moved_and_undo_restores_every_byte(cast, visit):
    text = "It is {{now}}. You sell <b>tea</b>.\r\n<time>\r\n{{now}}\r\n</time>\r\nBe kind.\n"
    clock_only = {"name": "clock", "text": "At {{now}}"}
    original = scene.document(text, clock_only, tail="Be brief. \n", variables={"now": "request"})
    cast.release(original)
    page = visit(cast.editor, "/admin/prefixes/support/edit/")
    persona, moves = page.get_by_label("Text of persona"), page.get_by_role("region", name="Moved")
    persona.fill(typed := persona.input_value() + "Unsaved.")

    page.get_by_role("button", name="Apply the fix").dblclick()
    expect(moves.locator("pre")).to_have_text(
        ["It is {{now}}.", "<time>\n{{now}}\n</time>", "At {{now}}"]
    )
    expect(moves).to_contain_text("From system[0] persona, line 2")
    expect(moves.get_by_role("button", name="Undo")).to_be_in_viewport()
    expect(persona).to_have_value("You sell <b>tea</b>.\nBe kind.\nUnsaved.")
    assert not serious_findings(page, ".moves")

    persona.fill("Again {{now}}. Later work.")
    press(page, "Apply the fix")
    expect(moves.locator("pre")).to_have_text(["Again {{now}}."])
    press(page, "Undo")
    expect(persona).to_have_value("Again {{now}}. Later work.")
    page.once("dialog", lambda dialog: dialog.dismiss())
    press(page, "Undo")
    expect(persona).to_have_value("Again {{now}}. Later work.")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Undo")
    expect(persona).to_have_value(typed)
    expect(moves).to_have_count(0)
    expect(page.get_by_role("button", name="Apply the fix")).to_be_visible()

    page.get_by_label("What changed, and why").fill("Add a word")
    press(page, "Only save")
    expect(page.get_by_text("Saved support@2.")).to_be_visible()
    expected = Document.parse(original).dumps().replace("Be kind.\\n", "Be kind.\\nUnsaved.")
    assert cast.prefix.versions.first().stored == expected


def test_a_bad_release_is_rolled_back_from_the_overview_in_two_clicks(cast, visit):
    good, _ = scene.spoil(cast, cast.prefix)
    page = visit(cast.editor, "/admin/")
    expect(page.get_by_text("Release 2 of support is worse")).to_be_visible()
    page.get_by_role("link", name="Roll back").click()
    expect(page.get_by_label("Reason")).to_be_focused()
    page.keyboard.type("The clock broke the cache")
    press(page, "Roll back to version 1")
    expect(page.get_by_text("Rolled production back to version 1.")).to_be_visible()
    assert cast.environment().live_version == good.version


def test_typing_survives_a_refusal_and_an_expired_sign_in_and_no_other_byte_moves(cast, visit):
    awkward = "\nCRLF\r\nLF\nCR\rNUL\0 </textarea> &amp; e\u0301 \r\n"
    original = scene.document("Hello.", {"name": " odd ", "text": awkward}, tail=awkward)
    cast.release(original)
    page = visit(cast.editor, "/admin/prefixes/support/edit/")
    page.get_by_label("Text of persona").fill("Goodbye.")
    press(page, "Only save")
    expect(page.get_by_role("alert")).to_contain_text("Say what changed")
    assert "400" in visit.faults.pop()

    page.get_by_label("What changed, and why").fill("Say goodbye")
    page.context.clear_cookies(name="sessionid")
    press(page, "Only save")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Sign in again").click()
    sign_in(opened.value, cast.editor)
    press(page, "Only save")
    expect(page.get_by_text("Saved support@2.")).to_be_visible()
    expected = Document.parse(original).dumps().replace("Hello.", "Goodbye.")
    assert cast.prefix.versions.first().stored == expected


def test_a_pasted_request_fills_the_editor_and_sections_can_be_moved(cast, visit):
    page = visit(cast.editor, "/admin/prefixes/support/edit/")
    body = '{"model": "gpt-5", "messages": [{"role": "system", "content": "Be brief."}]}'
    page.get_by_label("A request body").fill(body)
    press(page, "Replace the document")
    expect(page.get_by_label("Text of section-1")).to_have_value("Be brief.")
    press(page, "Add a section")
    page.keyboard.type("persona")
    page.get_by_label("Text of the new section").fill("Hello.")
    page.get_by_role("button", name="Move up").last.click()
    page.get_by_label("What changed, and why").fill("Adopt it")
    press(page, "Only save")
    expect(page.get_by_text("Saved support@1.")).to_be_visible()
    system = [{"name": "persona", "text": "Hello."}, {"name": "section-1", "text": "Be brief."}]
    assert cast.prefix.versions.get().document.data == {"model": "gpt-5", "system": system}


def test_the_calculator_follows_its_sliders_and_presets(cast, visit):
    page = visit(cast.viewer, "/admin/calculator/")
    cost = page.locator(".stat strong").first
    expect(cost).to_have_text("$72.00")
    page.get_by_label("Stable share, in percent, as a slider").press("Home")
    expect(cost).to_have_text("$762.00")
    assert "stable_share=0" in page.url
    page.get_by_role("link", name="Quiet traffic").click()
    expect(page.get_by_text("Caching costs more than not caching")).to_be_visible()


def test_pages_are_accessible_quiet_and_fit_a_phone(cast, visit, pages):
    page, faults = visit(cast.admin, "about:blank"), []
    for index, name in enumerate(DISTINCT):
        # The themes share their colours' roles, so taking turns covers both in half the time.
        page.emulate_media(color_scheme=("light", "dark")[index % 2])
        page.set_viewport_size({"width": 1280, "height": 800})
        assert "script-src 'self'" in page.goto(pages[name]).headers["content-security-policy"]
        expect(page.locator("[aria-busy]")).to_have_count(0)
        assert page.evaluate(
            "[...document.querySelectorAll('canvas')].every(c => Chart.getChart(c))"
        )
        # The sidebar is the same everywhere, so once in each theme is enough.
        faults += serious_findings(page, "main" if index > 1 else None)
        page.set_viewport_size({"width": 375, "height": 800})
        if page.evaluate("document.querySelector('main').scrollWidth > innerWidth"):
            faults.append(f"{name} is wider than a phone")
    assert not faults, "\n".join(faults)
