"""The terminal in Chromium, with PostgreSQL, Redis and two workers."""

import re

from playwright.sync_api import expect

from agent_worker.scripted.replies import say, shell
from tests.browser.test_every_page import Inspector


def test_a_terminal_survives_a_reload_and_its_edits_survive_its_worker(
    team_install, page, become_admin, model, origin
):
    team_install.use_model(model)
    inspector, loaded = Inspector(page), []
    page.on("request", lambda request: loaded.append(request.url))
    become_admin(team_install.up("--no-workers"))
    first = team_install.worker()
    page.get_by_label("Address").fill(str(origin))
    page.get_by_role("button", name="Attach").click()
    model.will([shell("ls")], [say("Ready.")])
    page.get_by_label("Task", exact=True).fill("Look around")
    page.get_by_role("button", name="Start task").click()
    expect(page.locator("#transcript")).to_contain_text("Ready.")
    team_install.start("-A", "webapp", "worker", program="celery")

    frame = page.frame_locator("#terminal-slot iframe")
    rows = frame.locator(".xterm-rows")

    def show_terminal():
        page.get_by_role("button", name="Workspace").click()
        page.get_by_role("button", name="Terminal", exact=True).click()

    def run(command, shows):
        expect(rows).to_contain_text(re.compile(r"\$\s*$"))
        rows.click(force=True)
        page.keyboard.insert_text(command)
        page.keyboard.press("Enter")
        expect(rows).to_contain_text(shows)

    show_terminal()
    assert not any("xterm" in each for each in loaded)
    page.get_by_role("button", name="Open a terminal").click()
    run("word=kept; echo 'żółć 日本 🙂' | tee mine.txt | rev | rev; ls /", shows="workspace")
    expect(page.locator("#transcript")).to_contain_text("Admin edited mine.txt")
    expect(page.locator(".by-person samp")).to_be_visible()
    inspector.inspect("task_terminal")

    page.reload()
    show_terminal()
    expect(rows).to_contain_text("żółć 日本 🙂")
    run("echo $word-after", shows="kept-after")
    run("echo $LINES-lines", shows=f"{rows.locator('> div').count()}-lines")
    expect(page.locator(".by-person.ok")).to_have_count(3)

    first.kill()
    expect(frame.get_by_role("status")).to_contain_text("was lost. Saved edits are kept.")
    inspector.inspect("task_terminal_lost")
    frame.get_by_role("button", name="Open it again").click()
    expect(frame.get_by_role("status")).to_be_hidden(timeout=120_000)
    run("clear; echo [$word] $(cat mine.txt)", shows="[] żółć 日本 🙂")

    page.goto(page.url + "terminal/")
    expect(page.locator(".xterm-rows")).to_contain_text("[] żółć")
    inspector.inspect("terminal")
    assert inspector.faults == []
