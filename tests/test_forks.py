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


def test_forked_code_has_its_own_arguments_and_temporary_folder(empty_install, tmp_path):
    empty_install.env["TMPDIR"] = str(tmp_path)
    argv = ["-c", "import sys, tempfile; print(sys.argv, tempfile.gettempdir())", "one"]
    assert empty_install.forks.can_start([BIN / "python", *argv], empty_install.env)
    assert empty_install.run(*argv, program="python").stdout == f"['-c', 'one'] {tmp_path}\n"
