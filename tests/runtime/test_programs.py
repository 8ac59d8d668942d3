"""A variant is of the very program that the user built."""

import pytest

from launchopt.program import freeze

WITH_KEY = """
def check(program, key):
    job = Job(program)
    job.expect(key)
    job.kernel(job.queue, (N,), None, *job.arguments())
    job.verify()

def write(path, text):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w", encoding="utf-8", newline="") as file:
        file.write(text)
"""


def run(user, code, **variables):
    return user.run(WITH_KEY + code, MODE="sync", **variables)


def test_build_errors_are_pyopencls(user):
    code = """
    import re
    attempts = [
        lambda: build("kernel void broken() { nonsense; }"),
        lambda: build('#include "missing.h"'),
        lambda: build(options='-DA="unclosed'),
        lambda: build(options=5),
        lambda: build(options=[5]),
        lambda: build().absent,
        lambda: cl.Kernel(build(), "absent"),
    ]
    for attempt in attempts:
        try:
            attempt()
        except Exception as error:
            text = re.sub(r"\\S*/\\S*|0x\\w+|\\d+:\\d+:\\d+", "", str(error))  # temporary names
            print(type(error), error.__context__ is None, text)
    """
    stock = user.run(code, LAUNCHOPT=None).out
    assert stock.count("<class") == 7
    assert user.run(code, MODE="sync").out == stock


def test_headers_count_as_they_were_at_the_build(user):
    code = """
for key in KEYS:
    write("key.h", f"#define KEY {key}\\n")
    program = build('#include "key.h"\\n' + source("KEY"), ["-I", "."])
    write("key.h", "#define KEY 99\\n")
    check(program, key)
"""
    assert run(user, "KEYS = [1]" + code).specialized == 1
    assert run(user, "KEYS = [2, 1]" + code).specialized == 2


def test_definitions_count_however_they_are_given(user):
    code = """
check(build(source("V"), ["-DV=1"]), 1)
check(build(source("V"), "-DV=2"), 2)
for value in (3, 4):
    os.environ["PYOPENCL_BUILD_OPTIONS"] = f"-DV={value}"
    check(build(source("V")), value)
"""
    assert run(user, code).specialized == 4


def test_line_ends_marks_accents_and_spaces(user):
    code = r"""
write("mes en-têtes/clé.h", '\ufeff// é\r\n#include "inner/more.h"\r\n#define KEY \\\r\n MORE\r\n')
write("mes en-têtes/inner/more.h", "#define MORE 5\r\n")
text = '\ufeff#include "clé.h"\n// naïve\n' + source("KEY")
options = ["-I", '"' + os.path.abspath("mes en-têtes") + '"']
# pyopencl's own cache cannot take every name.
program = cl.Program(context(), text.replace("\n", "\r\n")).build(options, cache_dir=False)
check(program, 5)
"""
    assert run(user, code, PYOPENCL_NO_CACHE="1").specialized == 1


def test_compile_and_link(user):
    code = """
header = cl.Program(context(), "uint the_key(void);")
main = cl.Program(context(), '#include "key.h"\\n' + source("the_key()"))
main.compile(headers=[("key.h", header)])
for key in (1, 2):
    other = cl.Program(context(), f"uint the_key(void) {{ return {key}; }}").compile()
    check(cl.link_program(context(), [main, other]), key)
"""
    assert run(user, code).specialized == 2


def test_a_header_named_by_a_macro_is_never_stale(user):
    code = """
for key in (1, 2):
    write("key.h", f"#define KEY {key}\\n")
    text = f'#define NAME "{os.path.abspath("key.h")}"\\n#include NAME\\n' + source("KEY")
    check(build(text), key)
"""
    assert "named by a macro" in run(user, code, PYOPENCL_NO_CACHE="1").kernel["reason"]


def test_headers_that_cannot_be_pinned_down_are_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other").mkdir()
    (tmp_path / "key.h").write_text("1")
    (tmp_path / "other/key.h").write_text("2")
    for options in (["-I", "other"], ["-include", "key.h"]):
        with pytest.raises(ValueError):
            freeze('#include "key.h"', options, {})


def test_equal_floats_nans_and_a_parameter_that_is_assigned_to(user):
    code = '''
    kernel = build(CHURN + """
    kernel void invert(global uint *out, float a, int n)
    {
        uint x = get_global_id(0) + as_uint(1 / a);
        if (get_global_id(0) >= 1u << 31)
            return;
        while (n--)
            x = churn(x, as_uint(a), 1);
        out[get_global_id(0)] = x;
    }""").invert
    import hashlib
    queue, result = cl.CommandQueue(context()), words(0)
    out = upload(result)
    for a in (0.0, -0.0, *[np.nan] * 100):
        kernel(queue, (N,), None, out, f32(a), i32(ROUNDS))
        cl.enqueue_copy(queue, result, out)
        print(hashlib.sha256(result).hexdigest())
    '''
    ours = user.run(code, MODE="sync")
    assert ours.out == user.run(code, LAUNCHOPT=None).out
    assert (ours.specialized, ours.kernel["variants"]) == (102, 1)


def test_a_repeated_build_is_shared_until_one_of_them_is_built_again(user):
    code = """
first, second, third = (build(source("V"), ["-DV=1"]) for _ in range(3))
assert first != second == third
third.build(["-DV=2"])
assert second != third
for program, key in [(second, 1), (third, 2), (build(source("V"), ["-DV=1"]), 1)]:
    check(program, key)
"""
    assert run(user, code).specialized == 3


def test_sums_at_sizes_that_leave_the_driver_a_remainder(user):
    code = '''
    import launchopt

    program = build("""
    kernel void product(global float *c, global const float *a, int n)
    {
        int j = get_global_id(0), i = get_global_id(1);
        if (i < n && j < n) {
            float sum = 0;
            for (int k = 0; k < n; k++) sum += a[i*n + k] * a[k*n + j];
            c[i*n + j] += sum;
        }
    }""")
    launchopt.disable()
    queue, results = cl.CommandQueue(context()), []
    data = np.random.default_rng(0).random(253 * 253, f32)
    for kernel in cl.Kernel(program, "product"), launchopt.Kernel(program, "product"):
        c, a = upload(data), upload(data)
        kernel(queue, (256, 256), (16, 16), c, a, i32(253))
        results.append(np.empty_like(data))
        cl.enqueue_copy(queue, results[-1], c)
    assert results[0].tobytes() == results[1].tobytes()
    '''
    assert user.run(code, MODE="sync").specialized == 1
