from playwright.sync_api import expect

from tests.support.model import escalated
from tests.support.smtp import Smtp

SHOW = """(state) => {
    Object.defineProperty(document, "visibilityState", { value: state, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""
COUNT_REPORTS = """
    window.reports = 0;
    const send = window.fetch;
    window.fetch = (to, ...rest) => {
        if (String(to).endsWith("/watching/")) window.reports++;
        return send(to, ...rest);
    };"""


def test_only_a_visible_tab_counts_as_watching(install, page, become_admin, model, origin):
    install.use_model(model)
    install.env["TREADLE_SMTP_URL"] = install.enter_context(Smtp()).url
    install.env["TREADLE_AUTOMATIC_SETUP"] = "false"
    become_admin(install.up())
    page.get_by_label("Address").fill(str(origin))
    page.get_by_role("button", name="Attach").click()
    page.add_init_script(COUNT_REPORTS)
    page.clock.install()
    model.will([escalated("true", "docs.example.test")])
    page.get_by_label("Task", exact=True).fill("Do it")
    with page.expect_response("**/watching/") as report:
        page.get_by_role("button", name="Start task").click()
    assert report.value.status == 204
    assert "x-for-team" not in report.value.request.headers
    expect(page.locator(".approval.open")).to_be_visible()

    for state, is_reported in (("hidden", False), ("visible", True)):
        page.evaluate(SHOW, state)
        before = page.evaluate("reports")
        page.clock.fast_forward(10_000)
        assert (page.evaluate("reports") > before) == is_reported
