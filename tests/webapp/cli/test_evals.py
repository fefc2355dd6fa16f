import json
import signal

from agent_worker.environment.file import PATH
from agent_worker.scripted.replies import say, shell
from tests.support.evals import FIX_ADD, UNITTEST, change, fix_add, plays
from tests.support.model import Held

MAKE_TOKEN = """
from webapp.cli.home import open_home
owner = open_home()
from webapp.accounts.actions.tokens import create_token
print(create_token(owner, owner.memberships.get().team, "Laptop", "write"))
"""


def test_an_eval_is_stopped_by_ctrl_c_and_resumed_through_a_server(install, model, origin):
    change(origin, "Set up", {PATH: f'checks = ["{UNITTEST}"]'})
    fix_add(origin)
    install.use_model(model)
    install.env |= {"TREADLE_MODEL": "poor,good", "TREADLE_AUTOMATIC_SETUP": "true"}
    held = Held([say("Let me think"), shell("true")], before="think")
    first = [held]
    model.will(*[plays(good=FIX_ADD, poor=lambda _: first.pop() if first else "true")] * 9)

    models = ("--model", "poor", "--model", "good")
    process = install.start("eval", "--repo", str(origin), "--last", "1", *models)
    assert held.reached.wait(120), process.log.read_text()
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 1
    held.release.set()
    said = process.log.read_text()
    assert said.index("Up to 2 runs") < said.index("Make add add")
    name = said.split("Go on with: treadle eval --resume ")[1].split()[0]

    token = install.run("-c", MAKE_TOKEN, program="python").stdout.strip()
    install.env |= {"TREADLE_URL": install.up().url, "TREADLE_TOKEN": token}
    done = install.run("eval", "--resume", name)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("good solved the most, 1 of 1 case, but its lead could be luck.")
    report = json.loads(install.run("eval", "--show", name, "--json").stdout)
    assert [(each["model"], each["solved"]) for each in report["scores"]] == [
        ("good", 1),
        ("poor", 0),
    ]
    assert sum(each["model"] == "good" for each in model.requests) <= 3
