"""Seeded sequences of commands, which must print the same with and without launchopt.

    python sequences.py FIRST_SEED COUNT [MOTIFS [VOCABULARY]]

A sequence is a few motifs, which are random chains of launches, copies and fills, interrupted at
random by whatever could notice a delay. All seeds draw on the same MOTIFS motifs, so that chains
recur and get fused. VOCABULARY is the seed of those. One digest is printed for each sequence.
"""

import gc
import hashlib
import sys
import threading
import time
import warnings
from random import Random
from typing import NamedTuple

import numpy as np
import pyopencl as cl
from pyopencl.tools import ImmediateAllocator, MemoryPool

W, H = 176, 384  # large enough for a fused kernel to be adopted on a quick machine
N, GROUP, LASTING = W * H, 64, 3
BYTES = 4 * N
MF, COMPLETE = cl.mem_flags, cl.command_execution_status.COMPLETE


class Kind(NamedTuple):
    body: str
    sizes: tuple = ((N,), None)
    whole: bool = True  # it writes all of `o` and reads none of it
    local: bool = True  # so `o` may be `a` or `b` as well


PLANE = (W + 16, H + 4), (16, 4)
IN_PLANE = "if (x >= W || y >= H) return; "
KINDS = {
    "product": Kind("o[i] = a[i] * b[i];"),
    "sum": Kind("for (; i < N; i += get_global_size(0)) o[i] = a[i] + b[i];", ((512,), (32,))),
    "blend": Kind(IN_PLANE + "o[y * W + x] = s * a[y * W + x] + b[y * W + x];", PLANE),
    "pairs": Kind("vstore2(vload2(i, a).yx * s - vload2(i, b), i, o);", ((N // 2,), None)),
    "shifted": Kind("o[i] = a[min(i + k, N - 1)] - b[i];", local=False),
    "reversed": Kind("o[i] = a[N - 1 - i] * s;", local=False),
    "scattered": Kind("o[N - 1 - i] = a[i] + s;", local=False),
    "blur": Kind(
        IN_PLANE + "o[y * W + x] = s * (a[y * W + max(x - 1, 0)] + a[min(y + 1, H - 1) * W + x]);",
        PLANE,
        local=False,
    ),
    "turned": Kind("o[y + x * H] = a[y * W + x];", ((W, H), None), local=False),
    "inner": Kind(
        "if (x > 0 && x < W - 1 && y > 0 && y < H - 1)"
        " o[y * W + x] = a[y * W + x + 1] - a[(y - 1) * W + x];",
        ((W, H), None),
        whole=False,
        local=False,
    ),
    "sliced": Kind("if (i + k < N) o[i + k] += s * a[i];", whole=False, local=False),
    "masked": Kind("if (a[i] > 0) o[i] = b[i] / (1 + a[i]);", whole=False),
    "odd": Kind("o[2 * i + 1] = a[2 * i] * s;", ((N // 2,), None), whole=False),
    "total": Kind(
        """local float part[64]; int l = get_local_id(0); float t = 0;
        for (int j = 0; j < 4; j++) {
            int e = get_group_id(0) * 256 + j * 64 + l;
            t += a[e] * b[e];
        }
        part[l] = t;
        for (int m = 32; m; m /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (l < m) part[l] += part[l + m];
        }
        if (!l) o[get_group_id(0)] = part[0] / 256;""",
        ((N // 4,), (GROUP,)),
        whole=False,
        local=False,
    ),
    "copy": Kind("", local=False),
    "copy part": Kind("", whole=False, local=False),
    "fill": Kind(""),
    "fill part": Kind("", whole=False),
}
SOURCE = f"#define W {W}\n#define H {H}\n#define N {N}\n" + "\n".join(
    f"""kernel void {name}(global float *o, global const float *a, global const float *b,
                           float s, int k) {{
        int i = get_global_id(0), x = i, y = get_global_id(1);
        {kind.body}
    }}"""
    for name, kind in KINDS.items()
    if kind.body
)


def motif(random):
    """Steps on registers. The first few are lasting buffers, and the others temporaries."""
    steps, count = [], LASTING
    length = random.randint(2, 6)
    for number in range(length):
        name = random.choice([*KINDS, "product", "sum", "blend", "shifted", "blur"])
        kind, last = KINDS[name], steps[-1][1] if steps else 0
        a, b = last if random.random() < 0.7 else random.randrange(count), random.randrange(count)
        if kind.whole and number < length - 1 and random.random() < 0.7:
            out, count = count, count + 1
        else:
            allowed = range(LASTING if number == length - 1 else count)
            out = random.choice([r for r in allowed if kind.local or r not in (a, b)])
        steps.append((name, out, a, b, random.choice([1, 1, 32])))
    return steps


class Machine:
    def __init__(self):
        self.context = cl.create_some_context(interactive=False)
        self.queue, self.other = (cl.CommandQueue(self.context) for _ in range(2))
        self.pool = MemoryPool(ImmediateAllocator(self.queue))
        kernels = cl.Program(self.context, SOURCE).build().all_kernels()
        self.kernels = {kernel.function_name: kernel for kernel in kernels}
        for kernel in kernels:
            kernel.set_scalar_arg_dtypes([None, None, None, np.float32, np.int32])
        self.data = np.random.default_rng(0).uniform(-1, 1, 2 * N).astype(np.float32)


class Sequence:
    def __init__(self, machine, seed):
        self.machine, self.queue, self.random = machine, machine.queue, Random(seed)
        self.digest, self.events, self.kept, self.transfers = hashlib.sha256(), [], [], []
        flags = MF.COPY_HOST_PTR
        self.lasting = [cl.Buffer(machine.context, flags, hostbuf=self.fresh()) for _ in range(4)]
        self.registers, self.parts = [], []

    def fresh(self):
        start = self.random.randrange(N)
        return self.machine.data[start : start + N]

    def note(self, value):
        if isinstance(value, np.ndarray):
            value = np.nan_to_num(value).tobytes()  # a NaN's sign may differ
        self.digest.update(value if isinstance(value, bytes) else repr(value).encode())

    def read(self, buffer, queue=None, **keywords):
        cl.enqueue_copy(queue or self.queue, found := np.empty(N, np.float32), buffer, **keywords)
        self.note(found)

    def run(self, motifs):
        random = self.random
        for _ in range(random.randint(1, 4)):
            self.play(random.choice(motifs), interruptions=random.choice([0, 0, 0.15, 0.4]))
            if random.random() < 0.6:
                random.choice(self.INTERRUPTIONS)(self)
        for buffer in (*self.lasting, *self.kept):
            self.read(buffer)
        for found, event in self.transfers:
            event.wait()
            self.note(found)
        return self.digest.hexdigest()[:16]

    def play(self, steps, interruptions):
        random, machine = self.random, self.machine
        self.registers, pooled = random.sample(self.lasting, LASTING), random.random() < 0.5
        for step in steps:
            if step[1] == len(self.registers):
                plain = not pooled and cl.Buffer(machine.context, MF.READ_WRITE, BYTES)
                self.registers.append(plain or machine.pool.allocate(BYTES))
                del plain
            self.events.append(self.enqueue(*step))
            if random.random() < interruptions:
                random.choice(self.INTERRUPTIONS)(self)
        ending, name = random.random(), steps[-1][0]
        if ending < 0.1:
            for buffer in self.registers[LASTING:]:
                if not any(buffer is each for each in self.kept):
                    buffer.release()
        is_safe = all(isinstance(each, cl.tools.PooledBuffer) for each in self.registers[LASTING:])
        del self.registers[LASTING:]
        if ending > 0.85 and is_safe and name in machine.kernels and not interruptions:
            self.queue.finish()  # the kernel still names blocks that are back in the pool
            kernel = machine.kernels[name]
            self.events.append(cl.enqueue_nd_range_kernel(self.queue, kernel, *KINDS[name].sizes))

    def enqueue(self, name, out, a, b, k):
        out, a, b = (self.registers[each] for each in (out, a, b))
        queue, scalar = self.queue, np.float32(self.random.uniform(-1, 1))
        wait_for = self.events[-2:] if self.random.random() < 0.3 else None
        start, length = (4 * k, BYTES - 8 * k) if name.endswith("part") else (0, BYTES)
        if name.startswith("copy"):
            return cl.enqueue_copy(
                queue, out, a, dst_offset=start, byte_count=length, wait_for=wait_for
            )
        if name.startswith("fill"):
            return cl.enqueue_fill_buffer(queue, out, scalar, start, length, wait_for)
        kernel, sizes = self.machine.kernels[name], KINDS[name].sizes
        if self.random.random() < 0.9:
            return kernel(queue, *sizes, out, a, b, scalar, k, wait_for=wait_for)
        kernel.set_args(out, a, b, scalar, k)
        return cl.enqueue_nd_range_kernel(queue, kernel, *sizes, None, wait_for)

    def any_buffer(self):
        return self.random.choice([self.registers[-1], self.random.choice(self.registers)])

    def plain_buffer(self):
        """A pool would hand out again what a sub-buffer or a handle still shows."""
        buffer = self.any_buffer()
        return buffer if isinstance(buffer, cl.Buffer) else self.registers[0]

    def any_event(self):
        return self.random.choice([self.events[-1], self.random.choice(self.events)])

    def read_now(self):
        self.read(self.any_buffer())

    def read_later(self):
        found = np.empty(N, np.float32)
        event = cl.enqueue_copy(self.queue, found, self.any_buffer(), is_blocking=False)
        self.transfers.append((found, event))

    def write(self):
        cl.enqueue_copy(self.queue, self.any_buffer(), self.fresh()[:100], dst_offset=400)

    def map(self):
        flags = cl.map_flags.READ | cl.map_flags.WRITE
        view, _ = cl.enqueue_map_buffer(self.queue, self.any_buffer(), flags, 0, N, np.float32)
        self.note(view)
        view[::7] = 0.25
        self.events.append(view.base.release(self.queue, [self.any_event()]))

    def wait_and_read_elsewhere(self):
        event = self.events[-1]
        self.random.choice([event.wait, lambda: cl.wait_for_events([event])])()
        self.read(self.any_buffer(), self.machine.other)

    def poll(self):
        event = self.any_event()
        self.queue.flush()
        while event.command_execution_status != COMPLETE:
            time.sleep(0)
        self.note((event.command_type, event.command_queue == self.queue))

    def call_back(self):
        done = threading.Event()
        self.events[-1].set_callback(COMPLETE, lambda status: done.set())
        self.queue.flush()
        self.note(done.wait(30))
        self.read(self.any_buffer(), self.machine.other)

    def wait_by_handle(self):
        cl.Event.from_int_ptr(self.events[-1].int_ptr).wait()
        self.read(self.any_buffer(), self.machine.other)

    def finish(self):
        self.queue.finish()

    def finish_in_thread(self):
        (thread := threading.Thread(target=self.queue.finish)).start()
        thread.join()
        self.read(self.any_buffer(), self.machine.other)

    def use_other_queue(self):
        machine, buffer = self.machine, self.any_buffer()
        marker = cl.enqueue_marker(self.queue) if self.transfers else self.events[-1]
        arguments = buffer, buffer, self.registers[0], 0.5, 1
        event = machine.kernels["blend"](machine.other, *PLANE, *arguments, wait_for=[marker])
        self.queue.flush()
        machine.other.flush()
        self.events.append(
            machine.kernels["product"](self.queue, (N,), None, *arguments, wait_for=[event])
        )

    def pass_a_gate(self):
        gate, buffer = cl.UserEvent(self.machine.context), self.any_buffer()
        before, kernel = self.events[-1], self.machine.kernels["product"]
        self.events.append(kernel(self.queue, (N,), None, *[buffer] * 3, 0, 1, wait_for=[gate]))
        before.wait()
        gate.set_status(COMPLETE)

    def keep(self):
        self.kept.append(self.any_buffer())

    def keep_a_part(self):
        self.kept.append(self.plain_buffer().get_sub_region(0, BYTES))

    def work_on_a_part(self):
        part, kernel = self.plain_buffer()[: BYTES // 2], self.machine.kernels["product"]
        self.parts.append(part)  # PoCL 7.1 can abort if it goes while a launch is pending
        self.events.append(kernel(self.queue, (N // 2,), None, part, part, part, 0, 1))

    def keep_a_handle(self):
        self.kept.append(cl.Buffer.from_int_ptr(self.plain_buffer().int_ptr))

    def fail(self):
        buffer, kernel = self.any_buffer(), self.machine.kernels["product"]
        attempts = (
            lambda: kernel(self.queue, (N,), (N - 1,), buffer, buffer, buffer, 0, 1),
            lambda: kernel(self.queue, (N,), None, buffer, buffer, buffer, 0, 1, wait_for=[3]),
            lambda: cl.enqueue_copy(self.queue, buffer, buffer, byte_count=BYTES),
            lambda: cl.enqueue_copy(self.queue, buffer, self.lasting[0], dst_offset=BYTES),
            lambda: cl.enqueue_fill_buffer(self.queue, buffer, np.float32(1), 2, 400),
        )
        try:
            self.random.choice(attempts)()
        except Exception as error:
            self.note(type(error).__name__)

    def pause(self):
        if self.random.random() < 0.1:
            time.sleep(0.012)
        gc.collect(0)

    INTERRUPTIONS = (
        read_now, read_later, write, map, wait_and_read_elsewhere, poll, call_back, wait_by_handle,
        finish, finish_in_thread, use_other_queue, pass_a_gate, keep, keep_a_part, keep_a_handle,
        work_on_a_part, fail, pause,
    )  # fmt: skip


def main(first, count, motifs=8, vocabulary=0):
    warnings.simplefilter("ignore", cl.CompilerWarning)
    if "launchopt.runtime.fusion.groups" in sys.modules:
        import eager

        eager.scheduler._TICK = eager.usual_tick  # the timer is one of the interruptions
    machine, random = Machine(), Random(vocabulary)
    motifs = [motif(random) for _ in range(motifs)]
    for steps in motifs:  # whole chains come first, since a process searches only so many
        for _ in range(3):
            (sequence := Sequence(machine, 0)).play(steps, interruptions=0)
            sequence.finish()
    for seed in range(first, first + count):
        print(seed, Sequence(machine, seed).run(motifs))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
