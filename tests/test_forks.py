"""The fork server, from which the tests start Treadle's programs."""

from tests.support.forks import BIN, Forks


def test_a_forked_command_answers_as_a_new_process_does(empty_install):
    install, argv = empty_install, [BIN / "treadle", "run", "-"]
    install.forks = install.enter_context(Forks(install.env))
    install.env["TREADLE_CONCURRENCY"] = "many"
    assert install.forks.can_start(argv, install.env)
    forked = install.run(*argv[1:], stdin="Go")

    install.env["PYTHONHASHSEED"] = "1234"
    assert not install.forks.can_start(argv, install.env)
    new = install.run(*argv[1:], stdin="Go")
    assert new.stderr.startswith("TREADLE_CONCURRENCY is not valid")
    assert vars(forked) == vars(new)
