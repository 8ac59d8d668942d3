"""`launchopt omp` as a compiler: what it accepts, and what it says."""

import pytest

OLD = """\ufeff/* caf\u00e9 */
#include "size.h"
static total;
main(argc, argv) char **argv; {
    int i;
#pragma omp parallel for reduction(+:total)
    for (i = 0; i < SIZE * TIMES; i++) total += twice(i);
    printf("%d %s\\n", total, argv[1]);
    return 3;
}
"""


def test_old_c_in_several_files_as_people_save_them(omp, tmp_path):
    (folder := tmp_path / "mes cod\u00e9s").mkdir()
    (folder / "size.h").write_text("#define SIZE 50\n")
    (main := tmp_path / "\u00e9t\u00e9 1.c").write_bytes(OLD.replace("\n", "\r\n").encode())
    (other := folder / "twice.c").write_bytes(b"/* \xe9 */ twice(n) { return 2 * n; }\n")
    words = [main, other, "-DTIMES=2", "-I", folder, "-lm", "--place", "device"]
    run = omp(*words, "--emit", "out", "--loops", "--", "--place")
    assert (run.status, run.out) == (3, "9900 --place\n")
    assert (run.loops[6]["file"], run.loops[6]["device_launches"]) == (str(main), 1)
    assert f"{main}:6" in run.err
    assert "__kernel void main_6(" in (tmp_path / "out" / "main_6.gpu.cl").read_text()

    (folder / "size.h").write_text("#define SIZE 5\n")
    assert omp(*words[:-1], "host", "--", "again").out == "90 again\n"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("int main() { return x; }", "bad.c:1:21: error: use of undeclared identifier 'x'"),
        ("int main() { return missing(); }", "undefined symbol: missing"),
        ("int other;", "no `main`"),
        (None, "no such file"),
    ],
)
def test_errors_are_the_compilers_own(omp, tmp_path, source, message):
    if source:
        (tmp_path / "bad.c").write_text(source)
    run = omp("bad.c")
    assert run.status == 2 and message in run.err and "Traceback" not in run.err


@pytest.mark.parametrize(
    ("call", "reason"), [("signal(SIGSEGV, exit)", "signals"), ("writev(1, &v, 0)", "structures")]
)
def test_a_program_that_would_miss_a_page_fault_stays_on_the_host(omp, tmp_path, call, reason):
    headers = "".join(f"#include <{name}.h>\n" for name in ("signal", "stdlib", "sys/uio"))
    (tmp_path / "a.c").write_text(f"""{headers}int a[99]; struct iovec v = {{a, 4}}; int main() {{
        #pragma omp parallel for
        for (int i = 0; i < 99; i++) a[i] = i;
        {call}; return a[7]; }}""")
    run = omp("a.c", "--place", "device", DISCRETE=1)
    assert run.status == 7 and reason in run.loops[5]["reason"]
