"""Whole programs give stock's bits with their chains fused."""

from programs.user import PROGRAMS

ARRAYS = """
    import hashlib
    import pyopencl.array as cla
    from pyopencl.tools import ImmediateAllocator, MemoryPool

    queue = cl.CommandQueue(context())
    pool, random = MemoryPool(ImmediateAllocator(queue)), np.random.default_rng(0)
    a, b = (cla.to_device(queue, random.random(100_003, f32), allocator=pool) for _ in range(2))
    for step in range(4):
        c = a * b + a  # one rounding fewer would show
        c[1:] += (a * b)[:-1]
        for result in (cla.sum(c * b), c):
            print(hashlib.sha256(result.get().tobytes()).hexdigest())
        a = c
"""


def test_generated_sequences(user):
    program = PROGRAMS / "sequences.py", 0, 40, 2, 4  # its first motif is a chain of maps
    outcome = user.python(*program, MODE="sync")
    assert outcome.out == user.python(*program, LAUNCHOPT=None).out
    assert any(kernel["fused_launches"] for kernel in outcome.kernels)


def test_array_expressions_with_slices_and_a_reduction(user):
    user.restore_vectorizer()
    outcome = user.run("\n    import eager" + ARRAYS, MODE="sync")
    assert outcome.out == user.run(ARRAYS, LAUNCHOPT=None).out
    fused = {kernel["name"] for kernel in outcome.kernels if kernel["fused_launches"]}
    assert fused >= {"multiply", "axpbyz"}


def test_reductions_that_share_an_input(user):
    user.restore_vectorizer()
    code = """
        import pyopencl.array as cla

        queue, random = cl.CommandQueue(context()), np.random.default_rng(0)
        a, b = (cla.to_device(queue, random.random(1_000_003, f32)) for _ in range(2))
        for _ in range(3):
            print([each.get().tobytes() for each in (cla.sum(a), cla.dot(a, b), cla.dot(b, a))])
    """
    outcome = user.run("\n        import eager" + code, MODE="sync")
    assert outcome.out == user.run(code, LAUNCHOPT=None).out
    assert any(kernel["fused_launches"] for kernel in outcome.kernels)


def test_maps_run_inside_a_kernel_that_reads_many_elements(user):
    code = """
        import pyopencl.array as cla

        queue, random = cl.CommandQueue(context()), np.random.default_rng(0)
        a, b = (cla.to_device(queue, random.random((1001, 701), f32)) for _ in range(2))
        rows = cl.Program(queue.context, '''
            kernel void rows(global float *sums, global const float *in, int n) {
                int row = get_global_id(0);
                float sum = 0;
                for (int i = 0; i < n; i++) sum += in[row * n + n - 1 - i] * i;
                sums[row] = sums[2001 - row] = sum;
            }''').build().rows
        for _ in range(3):
            sums = cla.empty(queue, 2002, f32)
            rows(queue, (1001,), None, sums.data, (a * b).data, np.int32(701))
            print(sums.get().tobytes())
    """
    outcome = user.run("\n        import eager" + code, MODE="sync")
    assert outcome.out == user.run(code, LAUNCHOPT=None).out
    assert {k["name"] for k in outcome.kernels if k["fused_launches"]} == {"multiply", "rows"}


def test_array_launches_that_nearly_repeat(user):
    user.restore_vectorizer()
    code = "import runpy; runpy.run_module('arrays')"
    outcome = user.python("-c", f"import eager; {code}", 150, MODE="sync")
    assert outcome.out == user.python("-c", code, 150, LAUNCHOPT=None).out
    assert sum(kernel["fused_launches"] for kernel in outcome.kernels) > 150
