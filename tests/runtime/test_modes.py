"""When searches happen, and that changing values cause no storm of them."""

from launchopt.history import Entry
from launchopt.runtime import policy


def test_a_short_script_starts_no_worker_until_it_waits(user):
    code = """
    import launchopt
    job = Job()
    for _ in range(5):
        job.check()
    assert not started and not specialized()
    assert "long enough" in launchopt.report()["kernels"][0]["reason"]
    launchopt.wait()
    job.check()
    assert "llvmlite" not in sys.modules
    """
    dump = user.folder / "dump"
    assert user.run(code, DUMP=dump).specialized == 1
    assert {path.suffix for path in dump.glob("advance-*/*")} == {".ll", ".cl"}


def test_a_long_loop_gets_its_variant_unasked(user):
    code = """
    job = Job()

    def run_and_look():
        for _ in range(20):
            event = job.kernel(job.queue, (N,), None, *job.arguments())
        event.wait()
        return specialized()

    until(run_and_look)
    before = specialized()
    Job().check()
    assert specialized() == before + 1
    """
    user.run(code, BUDGET=None)


def test_cached_mode_neither_searches_nor_writes(warm):
    def contents():
        return {path: path.read_bytes() for path in warm.cache.rglob("*") if path.is_file()}

    lose_binaries = """
    from launchopt import storage
    for key in storage.store().keys():
        if "/binary/" in key:
            storage.store().delete(key)
    """
    warm.run(lose_binaries)
    before = contents()
    code = "import launchopt; Job().check(); launchopt.wait(); assert not started"
    assert warm.run(code, MODE="cached").kernel["reason"] == "the cache has no variant"
    assert contents() == before
    assert warm.run("Job().check()", MODE="sync").specialized == 1


def test_what_cannot_be_gained_is_remembered(user):
    code = r"""
    job = Job(build(source("key + (rounds < 0 ? printf(\"x\") : 0)")))
    job.check()
    Job().check(size=1, rounds=1)
    print(len(started))
    """
    first, second = (user.run(code, MODE="sync") for _ in range(2))
    assert (first.out, second.out) == ("1\n", "0\n")
    assert first.kernels == second.kernels == user.run(code, MODE="cached").kernels
    assert "printf" in first.kernels[0]["reason"]


def test_a_step_counter_and_an_unread_argument_share_one_variant(warm):
    code = """
    job = Job()
    for step in range(1000):
        job.launch(key=step)
    job.verify()
    assert not started
    job = Job(build(source("7")))
    for step in range(50):
        job.expect()
        job.kernel(job.queue, (N,), None, *job.arguments(key=step))
    job.verify()
    """
    rows = warm.run(code, MODE="sync").kernels
    assert [(row["specialized_launches"], row["variants"]) for row in rows] == [(1000, 1), (50, 1)]


def test_changing_sizes_and_trip_counts_become_arguments(warm):
    code = """
    job = Job()
    for step in range(200):
        job.launch(size=N - 16 * step, rounds=ROUNDS + step)
    job.verify()
    """
    row = warm.run(code, MODE="sync").kernel
    assert row["variants"] <= policy.FEW_VALUES + 1
    assert row["specialized_launches"] >= 200 - policy.FEW_VALUES


def test_a_rebuilt_program_has_its_variant_at_once(warm):
    assert warm.run("for _ in range(5): Job().check()\nassert not started").specialized == 5


def test_a_recording_too_large_is_skipped_with_a_reason(user):
    code = """
    job, device = Job(), context().devices[0]
    job.out = cl.Buffer(context(), MF.READ_WRITE, device.max_mem_alloc_size)
    job.launch().wait()
    assert not started
    """
    assert "free memory" in user.run(code, MODE="sync").kernel["reason"]


def test_search_time_follows_cost():
    assert policy.allowance(policy.Account(cost=0.1)) == 0
    assert policy.allowance(policy.Account(cost=100, spent=50)) == 0
    assert policy.allowance(policy.Account(cost=2000, spent=50)) > 0


def test_contended_timings_are_taken_again_but_rarely():
    entry = Entry(None, spent=12, finished=True, contended=True)
    assert policy.remaining(entry, policy.Account(cost=60, saved=600), blocking=False) == 0
    assert policy.remaining(entry, policy.Account(cost=6000), blocking=False) > 0
