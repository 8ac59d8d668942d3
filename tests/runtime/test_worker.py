"""Whatever happens to the worker or its parent, neither harms the other."""

import signal
import sys

import psutil
import pytest
from programs.kit import until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and fork")

SEARCHING = """
import launchopt, signal, threading
job = Job()
job.check()
waiter = threading.Thread(target=launchopt.wait, daemon=True)
waiter.start()
until(is_searching)
"""
ENDINGS = ["sys.exit()", "os.kill(os.getpid(), signal.SIGKILL)"]


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("name", ["SIGKILL", "SIGSTOP", "SIGSEGV"])
def test_the_search_outlives_its_worker(user, name):
    code = f"""
import contextlib, psutil
victim = worker()
with contextlib.suppress(psutil.NoSuchProcess):  # PoCL's own handler swallows one SIGSEGV
    until(lambda: victim.send_signal(signal.{name}))
job.check()
waiter.join()
job.check()
assert len(started) == 2
"""
    # A crash costs the first guess, so there must be time for others.
    assert user.run(SEARCHING + code, DUMP=user.folder / "dump", BUDGET="3").specialized >= 1


def test_one_crash_between_candidates_is_no_verdict(user):
    code = """
    from launchopt.runtime.searcher import _Search
    from launchopt.tuning.client import WorkerLost
    note = _Search._note
    def crash_once(search, progress):
        note(search, progress)
        if search.entry and len(started) == 1:
            raise WorkerLost
    _Search._note = crash_once
    Job().check()
    assert len(started) == 2
    """
    assert user.run(code, MODE="sync").specialized == 1


def test_a_worker_killed_while_idle_is_replaced(user):
    code = "job = Job(); job.check(); worker().kill(); job.check(rounds=ROUNDS + 1)"
    assert user.run(code, MODE="sync").specialized == 2


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_worker_ends_with_its_parent(user, ending):
    script = user.script(f"{SEARCHING}print(worker().pid)\n{ending}")
    parent = user.start(script, DUMP=user.folder / "dump", BUDGET=600)
    out, err = parent.communicate(timeout=120)
    assert err == "" and parent.returncode in (0, -signal.SIGKILL)
    until(lambda: has_ended(int(out)) and not list(user.scratch.glob("launchopt-*")), 30)
    assert user.run("Job().check()", MODE="sync").specialized == 1


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_compiler_that_is_still_writing_leaves_nothing_behind(user, ending):
    clang = user.folder / "clang"
    clang.write_text(
        f"#!{sys.executable}\n"
        "import os, pathlib, time\n"
        "for step in range(6000):\n"
        "    pathlib.Path(os.environ['TMPDIR'], str(step)).mkdir(parents=True)\n"
        "    time.sleep(0.01)\n"
    )
    clang.chmod(0o700)
    code = SEARCHING.replace("until(is_searching)", "import glob")
    code += "until(lambda: glob.glob('scratch/launchopt-*/0'))\n"
    code += f"print(worker().pid, worker().children()[0].pid)\n{ending}"
    out, _ = user.start(user.script(code), CLANG=clang).communicate(timeout=120)
    searcher, compiler = map(int, out.split())
    until(lambda: has_ended(compiler) and has_ended(searcher), 30)
    until(lambda: not list(user.scratch.glob("launchopt-*")), 30)


def test_the_scratch_folder_lasts_until_the_worker_is_stopped(user):
    """Or a build would fail at exit, and its candidate would be stored as a bad one."""
    code = """
    import glob, launchopt
    from launchopt.tuning.client import Worker
    close = Worker.close
    Worker.close = lambda self: print(len(glob.glob("scratch/launchopt-*"))) or close(self)
    Job().check()
    """
    assert user.run(code, MODE="sync").out == "1\n"


def test_ctrl_c_in_sync_mode(user):
    code = """
    import signal, threading
    signal.signal(signal.SIGINT, signal.default_int_handler)
    interrupt = lambda: until(is_searching) and os.kill(os.getpid(), signal.SIGINT)
    threading.Thread(target=interrupt).start()
    job = Job()
    try:
        job.kernel(job.queue, (N,), None, *job.arguments())
    except KeyboardInterrupt:
        assert worker() is None
        job.check()
    """
    outcome = user.run(code, MODE="sync", DUMP=user.folder / "dump")
    assert (outcome.kernel["launches"], outcome.specialized) == (1, 1)


def test_forking_during_a_search(user):
    code = """
import multiprocessing
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(abs, [-1, -2]) == [1, 2]
    pool.apply(launchopt.wait)
if (child := os.fork()) == 0:
    sys.exit()  # unlike a pool's process, this runs the exit handlers
assert os.waitpid(child, 0)[1] == 0
waiter.join()
job.check()
assert len(started) == 1
"""
    outcome = user.run(SEARCHING + code, DUMP=user.folder / "dump")
    assert (outcome.specialized, outcome.err) == (1, "")


def test_processes_that_each_open_the_device_share_one_search(user):
    code = """
    import multiprocessing

    def work(_):
        Job().check()
        return specialized()

    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        assert pool.map(work, range(2)) == [1, 1]
    """
    user.run(code, MODE="sync")


def test_the_users_modules_do_not_reach_the_worker(user):
    home = user.folder / "home"
    home.mkdir()
    for name in ("llvmlite", "filelock", "cache", "passes"):
        (home / f"{name}.py").write_text("raise SystemExit")
    script = user.script("os.chdir('scratch'); Job().check()").rename(home / "app.py")
    (user.folder / "link.py").symlink_to(script)
    assert user.python("link.py", MODE="sync").specialized == 1
