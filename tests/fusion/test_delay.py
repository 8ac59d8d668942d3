"""Held launches cannot be told from others, and no store that anybody can see is lost."""

import shutil
import textwrap

import pytest
from programs.user import User

PATIENT = """
import eager
from relay import *
from launchopt.runtime.fusion import groups, scheduler
relay = Relay()
"""


def run(user, code, **variables):
    return user.run(PATIENT + textwrap.dedent(code), **{"MODE": "cached"} | variables)


def fused(outcome):
    return sum(kernel["fused_launches"] for kernel in outcome.kernels)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, driver_caches):
    """A cache that has the chain with its intermediate stored, and without."""
    code = """
        for _ in range(2):
            relay.run()
            relay.verify()
        relay.run(cl.Buffer(context(), 0, 4 * N))
        relay.verify()
    """
    with User(tmp_path_factory.mktemp("fused"), driver_caches) as user:
        assert fused(run(user, code, MODE="sync")) == 4
        return user.cache


@pytest.fixture
def user(user, trained):
    shutil.copytree(trained, user.cache)
    return user


def test_a_cached_chain_serves_new_buffers_and_scalars_at_once(user):
    code = """
        for relay in (relay, relay, Relay()):
            relay.run()
            relay.verify()
            relay.verify(relay.mid, stages=1)
    """
    assert fused(run(user, code)) == 6
    assert fused(run(user, code, MODE="background")) == 6
    assert fused(run(user, code, FUSE="0")) == 0


def test_kernels_whose_arguments_are_copied_on_demand(user):
    code = """
        from pyopencl.tools import ImmediateAllocator, MemoryPool
        from kit import upload, words
        text = "kernel void k(global int *b, global int *a)"
        text += "{ int i = get_global_id(0); b[i] = a[i]; }"
        reader, copy = cl.Program(context(), text).build().k, upload(words(0))
        for kernel in relay.kernels:
            kernel.set_scalar_arg_dtypes([None, None, u32])
        for _ in range(150):
            relay.run()
            for _ in range(2):  # one releases the chain, and one is only counted
                reader(relay.queue, (N,), None, copy, relay.out)
            relay.verify(copy)
        states = [kernel._launchopt for kernel in (*relay.kernels, reader)]
        assert all(state.lazy for state in states) and fused() == 300
        relay.run(MemoryPool(ImmediateAllocator(relay.queue))(4 * N))
        relay.verify()
        assert not states[0].lazy
    """
    run(user, code)


def test_whatever_could_notice_releases_the_chain(user):
    code = """
        import threading
        queue, other = relay.queue, cl.CommandQueue(context())
        def in_thread(event):
            (thread := threading.Thread(target=queue.finish)).start()
            thread.join()
        for notice in (
            lambda event: queue.flush(),
            lambda event: queue.finish(),
            lambda event: event.wait(),
            lambda event: cl.wait_for_events([event]),
            lambda event: event.command_execution_status,
            lambda event: event.int_ptr,
            lambda event: event.set_callback(COMPLETE, lambda status: None),
            lambda event: cl.enqueue_marker(other, [event]),
            lambda event: cl.Buffer(context(), 0, 4).release(),
            lambda event: cl.enqueue_map_buffer(other, upload(words(0)), 1, 0, 1, u32),
            in_thread,
        ):
            event = relay.run()
            assert is_held() and isinstance(event, cl.Event)
            notice(event)
            assert not is_held()
            queue.flush()
            event.wait()
            assert event.command_type == cl.command_type.NDRANGE_KERNEL
            relay.verify(queue=other)
    """
    assert fused(run(user, code)) == 22


def test_time_and_exit_release_the_chain(user):
    code = """
        scheduler._TICK = eager.usual_tick
        relay.produce()
        until(lambda: not is_held())
        relay.verify(relay.mid, stages=1)
    """
    run(user, code)
    assert fused(run(user, "relay.run()")) == 2


def test_nothing_waits_where_the_host_could_look_unseen(user):
    code = """
        def check(relay, mid=None):
            relay.produce(mid)
            assert not is_held()
            relay.consume(mid)
            relay.verify()

        profiling = cl.command_queue_properties.PROFILING_ENABLE
        check(Relay(cl.CommandQueue(context(), properties=profiling)))
        check(relay, upload(words(0), MF.USE_HOST_PTR))
        view, _ = cl.enqueue_map_buffer(relay.queue, relay.data, cl.map_flags.READ, 0, N, u32)
        check(relay)
        (exposed := Relay()).queue.int_ptr
        check(exposed)
        Relay().run()
    """
    assert fused(run(user, code)) == 2


def test_an_error_surfaces_at_its_own_call(user):
    code = """
        relay.produce()
        assert is_held()
        try:
            relay.kernels[1](relay.queue, (N,), (N - 1,), relay.out, relay.mid, u32(0))
        except cl.Error:
            print("refused")
        relay.consume()
        relay.verify()
    """
    assert run(user, code).out == "refused\n"


def test_a_store_goes_only_once_every_owner_has(user):
    code = """
        from pyopencl.tools import ImmediateAllocator, MemoryPool
        from launchopt.runtime.family import families

        def stored():
            chains = (family.program.chain for family in families.values())
            return {len(chain.stored) for chain in chains if chain}

        for share in (lambda b: b[: 4 * N], lambda b: cl.Buffer.from_int_ptr(b.int_ptr)):
            relay.run(mid := cl.Buffer(context(), 0, 4 * N))
            other = share(mid)
            del mid
            relay.verify(other, stages=1)

        pool = MemoryPool(ImmediateAllocator(relay.queue))
        relay.run(pool.allocate(4 * N))
        relay.queue.finish()
        cl.enqueue_fill_buffer(relay.queue, relay.out, u32(0), 0, 4 * N)
        cl.enqueue_nd_range_kernel(relay.queue, relay.kernels[1], (N,), None)  # names the block
        relay.verify()
        assert stored() == {2}

        relay.run(cl.Buffer(context(), 0, 4 * N))
        relay.verify()
        assert stored() == {1, 2}
    """
    assert fused(run(user, code)) == 8


def test_the_original_chain_runs_when_the_fused_kernel_fails(user):
    code = """
        from launchopt.runtime.fusion.groups import Group
        Group.run = lambda *_: 1 / 0
        relay.run(cl.Buffer(context(), 0, 4 * N))
        assert is_held()
        relay.verify()
    """
    assert fused(run(user, code)) == 0


def test_a_background_search_finds_the_chain(user):
    shutil.rmtree(user.cache)
    code = """
        import launchopt
        for _ in range(4):
            relay.run()
            relay.verify()
            launchopt.wait()
    """
    assert fused(run(user, code, MODE="background")) > 0


def test_a_program_that_is_slower_than_its_kernels_stops_being_held(user):
    code = """
        groups.Group.pays = eager.usual_pays
        hold = scheduler.scheduler.hold
        scheduler.scheduler.hold = lambda *given: (hold(*given), time.sleep(0.02))[0]
        for _ in range(60):
            relay.run()
            relay.queue.finish()
        relay.verify()
    """
    assert 2 <= fused(run(user, code)) <= 80
