from agent_worker.scripted.replies import say, shell
from tests.support.accounts import logged


def test_a_steps_number_downloads_the_request_that_was_sent(root, start, work, model):
    model.will([shell("true")], [say("Done.")])
    task = f"tasks/{work(start()).pk}"
    cursor = root.get(f"{task}/steps?limit=1")["next"]
    (step,) = root.get(f"{task}/steps?cursor={cursor}")["items"]
    assert root.get(f"oversight/{task}/requests/{step['number']}") == model.requests[1]
    assert logged("request.exported")[0].details == {"step": 2, "token": "Test"}
    assert root.refused("GET", f"oversight/{task}/requests/3").startswith("404")
