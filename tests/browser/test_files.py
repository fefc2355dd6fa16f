"""Browsing and editing a task's files, in Chromium."""

import re

from playwright.sync_api import expect

from agent_worker.scripted.replies import say, shell
from tests.support.git import commit


def test_a_file_is_edited_from_the_diff_and_no_text_is_lost_to_a_conflict(site, page):
    commit(site.origin, {"src/<b>.py": "find(me)\n", "logo.png": b"\0"})
    site.model.will([shell("echo 'print(2)' >> greet.py")], [say("Done.")])
    page.get_by_label("Task", exact=True).fill("Count")
    page.get_by_role("button", name="Start task").click()
    view, text = page.locator("#file-view"), page.get_by_label("The file's text")
    state = page.locator("#file-state")

    def click(name):
        view.get_by_role("button", name=name).click()

    expect(page.locator(".turn-end")).to_have_count(1)
    page.get_by_role("button", name="Edit greet.py").click()
    expect(text).to_be_focused()
    page.keyboard.type("# mine\n")
    page.keyboard.press("Control+s")
    expect(state).to_have_text("Saved")
    expect(text).to_have_value('print("hello")\n# mine\nprint(2)\n')
    expect(page.locator(".edited")).to_contain_text("Admin edited")

    text.fill("typed meanwhile\n")
    site.model.will([shell("echo agent >> greet.py")], [say("Done.")])
    page.get_by_label("Follow-up").fill("More")
    page.get_by_role("button", name="Send", exact=True).click()
    expect(page.locator(".turn-end")).to_have_count(2)
    page.get_by_role("button", name="Workspace").click()
    click("Save")
    expect(page.get_by_label("The newer version")).to_have_value(re.compile("agent\n$"))
    expect(state).to_have_text("Not saved")
    page.once("dialog", lambda dialog: dialog.dismiss())
    click("← Files")
    expect(text).to_have_value("typed meanwhile\n")
    click("Overwrite it")
    expect(state).to_have_text("Saved")

    page.get_by_role("button", name="End", exact=True).click()
    expect(page.locator("#workspace")).to_have_attribute("data-state", "none")
    click("← Files")
    click("logo.png")
    expect(view.get_by_text("This is a binary file.")).to_be_visible()
    click("← Files")
    click("src/")
    expect(view.get_by_role("button", name="<b>.py")).to_be_visible()
    click("New file")
    page.keyboard.type("new.py")
    text.fill("find(this)\n")
    click("Save")  # It opens a sandbox.
    expect(state).to_have_text("Saved")
    click("← Files")
    page.get_by_label("Search files").fill("FIND(")
    page.keyboard.press("Enter")
    expect(view.get_by_role("button", name="find(")).to_have_count(2)
    click("src/new.py:1")
    page.once("dialog", lambda dialog: dialog.accept())
    click("Delete")
    expect(view.get_by_role("button", name="find(")).to_have_count(1)
