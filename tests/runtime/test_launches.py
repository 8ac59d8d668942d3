"""Every way to launch, with a variant at hand."""

import pytest


def test_every_way_to_set_arguments(warm):
    code = """
    job = Job()
    kernel = job.kernel

    def relaunch(kernel, sizes=(N,), **expected):
        job.expect(**expected)
        event = cl.enqueue_nd_range_kernel(job.queue, kernel, sizes, None)
        assert event.command_type == cl.command_type.NDRANGE_KERNEL
        job.verify()

    kernel.set_args(*job.arguments())
    relaunch(kernel)
    relaunch(kernel, [N])
    relaunch(kernel, (np.int64(N),))
    key = np.array([8], u32)
    kernel.set_arg(2, key)
    key[0] = 9  # too late
    relaunch(kernel, key=8)
    kernel.set_arg(arg_index=3, arg=i32(5))
    relaunch(kernel, key=8, rounds=5)
    assert specialized() == 4
    kernel.set_scalar_arg_dtypes([None, None, u32, i32])
    kernel.set_args(job.out, job.data, 3, ROUNDS)
    relaunch(kernel, key=3)
    assert specialized() == 5
    if context().devices[0].platform._get_cl_version() >= (2, 1):
        clone = kernel.clone()
        kernel.set_arg(2, u32(4))
        relaunch(clone, key=3)
        assert specialized() == 6
    """
    warm.run(code, MODE="cached")


def test_g_times_l_fills_the_shorter_size(user):
    code = """
    job = Job()
    for groups, local in ((N // 64,), (64, 1)), ((N // 64, 1), (64,)):
        job.expect()
        job.kernel(job.queue, groups, local, *job.arguments(), g_times_l=True)
        job.verify()
    """
    assert user.run(code, MODE="sync").specialized == 2


def test_arguments_set_through_the_handle_are_respected(warm):
    code = """
    job = Job()
    job.check()
    cl.Kernel.from_int_ptr(job.kernel.int_ptr).set_arg(2, u32(8))
    job.expect(key=8)
    cl.enqueue_nd_range_kernel(job.queue, job.kernel, (N,), None)
    job.verify()
    """
    outcome = warm.run(code)
    assert outcome.specialized == 1 and "handle" in outcome.kernels[1]["reason"]


def test_launch_errors_are_pyopencls(warm):
    code = """
    job = Job()
    queue, kernel, good = job.queue, job.kernel, job.arguments()
    for attempt in (
        lambda: kernel(queue, (float(N),), None, *good),
        lambda: kernel(queue, N, None, *good),
        lambda: kernel(queue, (N,), (8, 8), *good),
        lambda: kernel(queue, (N,), None, *good, g_times_l=0),
        lambda: kernel(queue, (N,), None, *good, wait_for=[1]),
        lambda: kernel(queue, (N,), None, *good[:3], ROUNDS),
        lambda: kernel(queue, (N,), None, *good[:3], np.int64(ROUNDS)),
        lambda: kernel(None, (N,), None, *good),
        lambda: kernel.set_arg(4, u32(0)),
    ):
        job.check()
        try:
            attempt()
        except Exception as error:
            print(type(error), str(error).splitlines()[0], error.__context__)
    job.check()
    """
    stock, ours = warm.run(code, LAUNCHOPT=None), warm.run(code)
    assert ours.out == stock.out and stock.out.count("<class") == 9
    assert ours.specialized == 10


def test_sub_buffers_pools_and_host_pointers(warm):
    code = """
    from pyopencl.tools import ImmediateAllocator, MemoryPool

    def check(job, out, data):
        cl.enqueue_copy(job.queue, out, words(1))
        cl.enqueue_copy(job.queue, data, words(2))
        job.out, job.data = out, data
        job.check()

    parent = upload(words(0, 2 * N))
    check(Job(), parent[4 * N :], parent[: 4 * N])
    job = Job()
    pool = MemoryPool(ImmediateAllocator(job.queue))
    check(job, pool.allocate(4 * N), pool.allocate(4 * N))
    del job
    assert pool.active_blocks == 0
    host = np.zeros(2 * N + 1024, u32)
    start = -host.ctypes.data % 4096 // 4
    halves = host[start : start + N], host[start + N : start + 2 * N]
    check(Job(), *(upload(half, MF.USE_HOST_PTR) for half in halves))
    """
    assert warm.run(code, MODE="cached").specialized == 3


def test_a_variant_serves_host_memory_wherever_it_happens_to_lie(user):
    code = """
    host, job = np.zeros(N + 2048, u32), Job()
    host = host[-host.ctypes.data % 4096 // 4 + {} // 4 :][:N]
    host[:] = words(2)
    job.data = upload(host, MF.USE_HOST_PTR)
    job.check()
    """
    assert user.run(code.format(128), MODE="sync").specialized == 1
    assert user.run(code.format(16), MODE="cached").specialized == 1


def test_one_buffer_twice_gets_its_own_variant(warm):
    code = """
    job, result = Job(), words(0)
    job.check()
    job.kernel(job.queue, (N,), None, job.data, *job.arguments()[1:])
    cl.enqueue_copy(job.queue, result, job.data)
    assert (result == churn(2 * words(2), 7, ROUNDS)).all()
    """
    assert warm.run(code, MODE="cached").specialized == 1
    assert warm.run(code, MODE="sync").specialized == 2


def test_shared_virtual_memory_runs_as_stock(warm):
    code = """
    job = Job()
    if job.queue.device._get_cl_version() >= (2, 0) and job.queue.device.svm_capabilities:
        job.check()
        job.data = cl.SVM(cl.csvm_empty(context(), N, u32))
        cl.enqueue_copy(job.queue, job.data, words(2))
        job.check()
    """
    outcome = warm.run(code, MODE="sync")
    if not outcome.kernels:
        pytest.skip("the device has no shared virtual memory")
    assert (outcome.kernel["launches"], outcome.specialized) == (2, 1)


def test_out_of_order_queues_with_profiling(user):
    code = """
    flags = cl.command_queue_properties
    wanted = flags.OUT_OF_ORDER_EXEC_MODE_ENABLE | flags.PROFILING_ENABLE
    job = Job(queue=cl.CommandQueue(context(), properties=wanted))
    event = cl.enqueue_marker(job.queue)
    for _ in range(10):
        event = job.launch(wait_for=iter([event]))
    job.verify()
    assert event.profile.end > event.profile.start
    """
    assert user.run(code, MODE="sync").specialized == 10


def test_threads_share_a_variant_while_routes_are_replaced(warm):
    code = """
    from concurrent.futures import ThreadPoolExecutor
    import launchopt
    sys.setswitchinterval(1e-6)

    def work(job, key):
        for step in range(100):
            job.launch(key=key, rounds=(ROUNDS, 3)[step % 2])
        job.verify()

    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(work, job, key) for key, job in enumerate([Job(), Job()])]
        while not all(future.done() for future in futures):
            launchopt.wait()
        [future.result() for future in futures]
    """
    assert warm.run(code, MODE="cached").specialized == 100


CALLED_OFTEN = """
    job = Job()
    job.kernel.set_scalar_arg_dtypes([None, None, u32, i32])
    for step in range(300):
        job.launch(key=step, rounds=3)
    assert job.kernel._launchopt.lazy
"""


def test_a_kernel_that_is_called_often_still_finds_its_variant(warm):
    code = """
    for step in range(20):
        job.launch(key=step, rounds=(ROUNDS, 3)[step % 2])
    job.kernel.set_arg(3, i32(ROUNDS))  # the others last, though they may not have been copied
    job.expect(key=19)
    cl.enqueue_nd_range_kernel(job.queue, job.kernel, (N,), None)
    job.verify()
    before = specialized()
    job.check()
    assert before >= 10 and specialized() == before + 1
    """
    assert warm.run(CALLED_OFTEN + code, MODE="cached").kernel["launches"] == 322


def test_a_kernel_that_is_called_often_keeps_no_buffer(warm):
    code = """
    for rounds in (3, 3, ROUNDS):
        before = sys.getrefcount(job.data)
        job.data = upload(words(2))
        job.check(rounds=rounds)
        assert sys.getrefcount(job.data) == before == 2
    """
    assert warm.run(CALLED_OFTEN + code, MODE="cached").specialized == 1


def test_a_reset_that_lands_after_the_first_launch(warm):
    code = """
    from launchopt.runtime.routers import router_of
    job = Job()
    router = router_of(job.kernel, job.queue)
    late = router.reset()  # what another thread has made, and has yet to store
    job.check()
    router.table = late
    job.check()
    """
    assert warm.run(code, MODE="cached").specialized == 2


@pytest.mark.parametrize("rounds, specialized", [("ROUNDS", 1), ("3", 0)])
def test_buffers_are_not_kept_alive(warm, rounds, specialized):
    code = f"""
    import weakref
    job, host = Job(), np.zeros(N + 1024, u32)
    host = host[-host.ctypes.data % 4096 // 4 :][:N]
    host[:] = words(2)
    job.data, alive = upload(host, MF.USE_HOST_PTR), weakref.ref(host)
    job.check(rounds={rounds})  # runs the variant, or is recorded
    until(lambda: job.data.reference_count == job.out.reference_count == 1, 10)
    del job.data, host
    assert alive() is None
    """
    assert warm.run(code).specialized == specialized


def test_old_contexts_are_let_go(warm):
    code = """
    import gc
    first = cl.Context(context().devices)
    idle = first.reference_count
    for each in (first, *(cl.Context(context().devices) for _ in range(2))):
        job = Job(cl.Program(each, source()).build(), queue=cl.CommandQueue(each))
        job.check()
        job.check(rounds=3)
    until(lambda: gc.collect() >= 0 and first.reference_count == idle, 10)
    """
    assert warm.run(code).specialized == 3


@pytest.mark.parametrize("mode", ["background", "sync"])
def test_an_open_user_event_blocks_nothing(user, mode):
    code = """
    import launchopt
    job, gate = Job(), cl.UserEvent(context())
    job.launch(wait_for=[gate])
    job.launch()
    launchopt.wait()
    gate.set_status(COMPLETE)
    launchopt.wait()
    job.check()
    """
    assert user.run(code, MODE=mode).specialized == 1


def test_a_user_event_of_the_stock_class_blocks_only_briefly(user):
    code = """
    from pyopencl import UserEvent
    import launchopt
    launchopt.enable()
    job, gate = Job(), UserEvent(context())
    job.launch(wait_for=[gate])
    for _ in range(100):
        job.launch()
    gate.set_status(COMPLETE)
    job.verify()
    job.check()
    """
    assert user.run(code, MODE="sync", LAUNCHOPT=None).specialized == 1


def test_exit_behind_an_open_user_event(user):
    code = "job, gate = Job(), cl.UserEvent(context()); job.launch(wait_for=[gate])"
    stock = user.start(user.script(code), LAUNCHOPT=None)
    try:
        stock.wait(5)
    except Exception:
        pytest.skip("this driver cannot end either")
    assert user.run(code, status=stock.returncode).kernel["launches"] == 1


def test_a_kernel_of_pyopencl_in_the_users_hands(user):
    code = """
    import pyopencl.array as cla
    from pyopencl.elementwise import ElementwiseKernel
    queue = cl.CommandQueue(context())
    add = ElementwiseKernel(context(), "uint *a, uint k", "a[i] += k")
    large, small = cla.zeros(queue, 1 << 20, u32), cla.zeros(queue, 8, u32)
    for _ in range(40):
        add(large, 1)
        add(small, 1)
    kernel, sizes = add.get_kernel(False)[0], large._get_sizes(queue)
    cl.enqueue_nd_range_kernel(queue, kernel, *sizes)  # it still has the small array
    kernel.set_args(large, k := np.array(2, u32), large.size)
    k += 1  # too late
    cl.enqueue_nd_range_kernel(queue, kernel, *sizes)
    assert (small.get() == 41).all() and (large.get() == 42).all()
    """
    assert user.run(code, MODE="sync", FUSE="0").specialized >= 41
