"""What the test programs are made of. Importing it does not import launchopt."""

import os
import sys
import time
from functools import cache

import numpy as np
import pyopencl as cl

N, ROUNDS = 1 << 15, 128
MF = cl.mem_flags
COMPLETE = cl.command_execution_status.COMPLETE
u32, i32, f32 = np.uint32, np.int32, np.float32

# A long chain of dependent steps, which merging work-items speeds up on any driver. The guard
# stops PoCL from merging them itself.
CHURN = """
static inline uint churn(uint x, uint key, int rounds)
{
    if (get_global_id(0) >= 1u << 31)
        return 0;
    for (int r = 0; r < rounds; ++r)
        x = (x ^ (x >> 15)) * 2654435761u + key;
    return x;
}
"""


def source(key="key"):
    """The kernel folds its own output in, so a skipped or repeated launch shows."""
    return f"""{CHURN}
kernel void advance(global uint *out, global const uint *in, uint key, int rounds)
{{
    size_t i = get_global_id(0);
    out[i] = churn(out[i] + in[i], {key}, rounds);
}}
"""


started = []  # the command line of each process that this one has started
sys.addaudithook(lambda event, details: event == "subprocess.Popen" and started.append(details[1]))


@cache
def context():
    return cl.create_some_context(interactive=False)


def words(seed, count=N):
    return np.random.default_rng(seed).integers(0, 1 << 32, count, dtype=u32)


def upload(array, flags=MF.COPY_HOST_PTR):
    return cl.Buffer(context(), flags, hostbuf=array)


def churn(x, key, rounds):
    for _ in range(rounds):
        x = (x ^ (x >> 15)) * u32(2654435761) + u32(key)
    return x


def build(text=None, options=()):
    return cl.Program(context(), text or source()).build(options)


class Job:
    """Launches `advance`, and works out with numpy what a sample of its results must be."""

    def __init__(self, program=None, kernel=None, queue=None):
        self.queue = queue or cl.CommandQueue(context())
        self.kernel = kernel or cl.Kernel(program or build(), "advance")
        self.out, self.data = (
            cl.Buffer(self.queue.context, MF.COPY_HOST_PTR, hostbuf=words(seed)) for seed in (1, 2)
        )
        self._sample = np.r_[0:N:61, N - 256 : N]
        self._expected, self._data = words(1)[self._sample], words(2)[self._sample]

    def arguments(self, key=7, rounds=ROUNDS):
        return self.out, self.data, u32(key), i32(rounds)

    def expect(self, key=7, rounds=ROUNDS, size=N):
        advanced = churn(self._expected + self._data, key, rounds)
        self._expected = np.where(self._sample < size, advanced, self._expected)

    def launch(self, key=7, rounds=ROUNDS, size=N, **keywords):
        self.expect(key, rounds, size)
        return self.kernel(self.queue, (size,), None, *self.arguments(key, rounds), **keywords)

    def verify(self):
        self.queue.finish()
        result = np.empty(N, u32)
        cl.enqueue_copy(self.queue, result, self.out)
        assert (result[self._sample] == self._expected).all()

    def check(self, **keywords):
        self.launch(**keywords)
        self.verify()


def specialized():
    import launchopt

    return sum(kernel["specialized_launches"] for kernel in launchopt.report()["kernels"])


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def worker():
    import psutil

    return next(iter(psutil.Process().children()), None)


def is_searching():
    """Whether a candidate has been compiled. It needs LAUNCHOPT_DUMP."""
    return any("000-variant.cl" in names for *_, names in os.walk(os.environ["LAUNCHOPT_DUMP"]))
