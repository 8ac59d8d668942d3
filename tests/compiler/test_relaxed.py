"""LAUNCHOPT_FP=relaxed."""

CODE = '''
text = """kernel void k(global float *y, global const float *x, int n) {
    int i = get_global_id(0);
    float sum = 0;
    if (i >= 1 << 30) return;
    for (int j = 0; j < n; j++) sum = sum * 0.99f + x[i] * x[j];
    y[i] = sum;
}"""
x = 1 + np.random.default_rng(0).random(N, f32)
queue, y, found = cl.CommandQueue(context()), upload(x), np.empty_like(x)
build(text).k(queue, (N,), None, y, upload(x), i32(256))
cl.enqueue_copy(queue, found, y)
np.testing.assert_allclose(found, x * (x[:256] @ 0.99 ** np.arange(255, -1, -1)), rtol=1e-4)
'''


def test_relaxed_variants_are_close_and_kept_apart(warm):
    assert warm.run("Job().check()", MODE="cached").specialized == 1
    assert warm.run("Job().check()", MODE="cached", FP="relaxed").specialized == 0
    assert warm.run(CODE, MODE="sync", FP="relaxed").specialized == 1
    assert warm.run(CODE, MODE="cached", FP="relaxed").specialized == 1
    assert warm.run(CODE, MODE="cached").specialized == 0


def test_a_kernel_that_magnifies_errors_gets_an_exact_variant(user):
    code = '''
    text = """kernel void k(global float *x) {
        int i = get_global_id(0);
        if (i >= 1 << 30) return;
        float v = x[i];
        for (int j = 0; j < 200; j++) v = 3.99f * (v - v * v) + v * 1e-3f;
        x[i] = v;
    }"""
    queue, x = cl.CommandQueue(context()), np.random.default_rng(0).random(N, f32)
    build(text).k(queue, (N,), None, y := upload(x))
    cl.enqueue_copy(queue, x, y)
    print(x.view(u32).sum())
    '''
    outcome = user.run(code, MODE="sync", FP="relaxed")
    assert outcome.specialized == 1 and outcome.out == user.run(code, LAUNCHOPT=None).out
