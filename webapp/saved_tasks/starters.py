"""The saved tasks that are offered to start from."""

from webapp.saved_tasks.schemas import Starter

_ALL = [
    Starter(
        id="update-dependencies",
        name="Update dependencies",
        schedule="weekly",
        policy="on-request",  # So that it asks for the package registry, and does not give up.
        prompt=(
            "Update this repository's dependencies to their newest compatible releases.\n\n"
            "Use the project's own package manager, and update its lock files. Run the tests, and "
            "adapt the code where an update needs it. Leave out an update that needs a large "
            "migration, and name it in your answer. If everything is current, or you cannot reach "
            "the package registry, change nothing and say which it is."
        ),
    ),
    Starter(
        id="fix-red-branch",
        name="Fix a red default branch",
        schedule="hourly",
        only_if_red=True,
        prompt=(
            "Find out why the build or the tests fail on this branch, and fix the cause.\n\n"
            "Reproduce the failure first. Make the smallest change that fixes it, and do not skip "
            "or weaken a test. If nothing fails, or the cause lies outside the repository, change "
            "nothing and say so."
        ),
    ),
    Starter(
        id="mend-flaky-tests",
        name="Mend flaky tests",
        schedule="weekly",
        prompt=(
            "Find tests that pass only some of the time, and fix the cause.\n\n"
            "Run the tests several times, in different orders if the runner can. Look for races, "
            "shared state, and reliance on the clock or the network. Do not add retries or longer "
            "sleeps, and do not skip a test. Say how often each test failed before and after your "
            "change. If you cannot make any test fail, change nothing."
        ),
    ),
]
STARTERS = {each.id: each for each in _ALL}
