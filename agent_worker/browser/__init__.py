"""A browser inside the sandbox: Playwright's driver, on the Chromium that the sandbox has."""
