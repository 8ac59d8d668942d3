"""A chain of two launches, and what numpy says that it must give."""

from kit import CHURN, COMPLETE, MF, N, build, churn, cl, context, np, u32, upload, words

__all__ = ["COMPLETE", "MF", "N", "Relay", "cl", "context", "fused", "is_held", "np", "u32"]

SOURCE = f"""{CHURN}
kernel void produce(global uint *mid, global const uint *in, uint key)
{{
    mid[get_global_id(0)] = churn(in[get_global_id(0)], key, 32);
}}
kernel void consume(global uint *out, global const uint *mid, uint key)
{{
    out[get_global_id(0)] = churn(mid[get_global_id(0)], key + 1, 32);
}}
"""


class Relay:
    def __init__(self, queue=None):
        self.queue, self.key = queue or cl.CommandQueue(context()), 0
        program = build(SOURCE)  # which is gone by the time that the kernels run
        self.kernels = cl.Kernel(program, "produce"), cl.Kernel(program, "consume")
        self.data, self.mid, self.out = (upload(words(seed)) for seed in (1, 2, 3))

    def produce(self, mid=None):
        self.key += 1
        return self.kernels[0](self.queue, (N,), None, mid or self.mid, self.data, u32(self.key))

    def consume(self, mid=None):
        return self.kernels[1](self.queue, (N,), None, self.out, mid or self.mid, u32(self.key))

    def run(self, mid=None):
        self.produce(mid)
        return self.consume(mid)

    def expected(self, stages):
        found = words(1)
        for stage in range(stages):
            found = churn(found, self.key + stage, 32)
        return found

    def verify(self, buffer=None, stages=2, queue=None):
        cl.enqueue_copy(queue or self.queue, found := np.empty(N, u32), buffer or self.out)
        assert (found == self.expected(stages)).all()


def fused():
    import launchopt

    return sum(kernel["fused_launches"] for kernel in launchopt.report()["kernels"])


def is_held():
    from launchopt.runtime.fusion.scheduler import scheduler

    return scheduler.window is not None
