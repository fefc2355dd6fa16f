import json

from agent_worker.scripted.replies import say, shell


def by_model(request):
    """Each model writes its own name, and then answers with it."""
    has_run = any("output" in item for item in request["input"])
    return [say(f"I am {request['model']}") if has_run else shell(f"echo {request['model']} > who")]


def test_a_run_with_attempts_ends_without_a_result_until_one_is_picked(install, model, origin):
    install.use_model(model)
    install.env["TREADLE_MODEL"] = "test-model, other-model"
    model.will(*[by_model] * 4)
    models = ("--model", "test-model", "--model", "other-model")
    ran = install.run("run", "Sign it", *models, "--json", cwd=origin)
    assert ran.returncode == 4, ran.stderr
    assert ran.stderr.startswith("2 attempts, each paid for. The total is unknown.")
    task = json.loads(ran.stdout)
    assert (task["outcome"], task["answer"]) == ("unpicked", None)
    assert [each["answer"] for each in task["attempts"]] == ["I am test-model", "I am other-model"]

    name = task["thread"][:8]
    refused = install.run("apply", name, cwd=origin)
    assert (refused.returncode, (origin / "who").exists()) == (1, False)
    assert f"treadle pick {name} N" in refused.stderr
    picked = install.run("pick", name, "2", "--patch", "out.patch", cwd=origin)
    assert (picked.returncode, picked.stdout) == (0, "I am other-model\n"), picked.stderr
    assert "+other-model" in (origin / "out.patch").read_text()
    assert "test-model, other-model" in install.run("erase", name).stdout
