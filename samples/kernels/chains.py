"""Jobs made of chains of launches, each also fused by hand. They do not import launchopt.

A job takes a queue, a length and whether to use its hand-fused form. It returns a function that
runs it once and gives the arrays that it made.
"""

from collections.abc import Callable
from functools import partial
from itertools import cycle

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pyopencl.clmath as clm
from pyopencl.elementwise import ElementwiseKernel
from pyopencl.reduction import ReductionKernel
from pyopencl.tools import ImmediateAllocator, MemoryPool

Job = Callable[[], list[cla.Array]]
f32, i32 = np.float32, np.int32


def _inputs(queue: cl.CommandQueue, n: int, count: int, pooled: bool = True) -> list[cla.Array]:
    pool, random = (
        MemoryPool(ImmediateAllocator(queue)) if pooled else None,
        np.random.default_rng(0),
    )
    return [cla.to_device(queue, 0.5 + random.random(n, f32), allocator=pool) for _ in range(count)]


def _by_hand(inputs: list[cla.Array], formula: str) -> Job:
    names = ", ".join(f"const float *{name}" for name in "abc"[: len(inputs)])
    kernel = ElementwiseKernel(inputs[0].context, f"float *out, {names}", formula)

    def job() -> list[cla.Array]:
        kernel(out := cla.empty_like(inputs[0]), *inputs)
        return [out]

    return job


def expression(queue: cl.CommandQueue, n: int, by_hand: bool, pooled: bool = True) -> Job:
    a, b, c = inputs = _inputs(queue, n, 3, pooled)
    if by_hand:
        return _by_hand(inputs, "out[i] = sqrt(a[i]*a[i] + b[i]*b[i]) * c[i] + 2*a[i] - b[i]")
    return lambda: [clm.sqrt(a * a + b * b) * c + 2 * a - b]


def gaussian(queue: cl.CommandQueue, n: int, by_hand: bool) -> Job:
    x, mean, width = inputs = _inputs(queue, n, 3)
    if by_hand:
        formula = "float z = (a[i] - b[i]) / c[i]; out[i] = exp(-0.5f * z * z) / (2.5066f * c[i])"
        return _by_hand(inputs, formula)

    def job() -> list[cla.Array]:
        z = (x - mean) / width
        return [clm.exp(f32(-0.5) * z * z) / (f32(2.5066) * width)]

    return job


def chi_square(queue: cl.CommandQueue, n: int, by_hand: bool) -> Job:
    """An expression that ends in a reduction."""
    x, y, error = _inputs(queue, n, 3)
    if by_hand:
        term = "(y[i] - (1.5f * x[i] + 0.25f)) / e[i]"
        arguments = "const float *x, const float *y, const float *e"
        kernel = ReductionKernel(
            queue.context, f32, "0", "a + b", f"({term}) * ({term})", arguments
        )
        return lambda: [kernel(x, y, error)]

    def job() -> list[cla.Array]:
        residual = (y - (f32(1.5) * x + f32(0.25))) / error
        return [cla.sum(residual * residual)]

    return job


_STAGES = {
    "gain": "1.2f * AT(0, 0) - 0.1f",
    "tone": "AT(0, 0) / (1 + fabs(AT(0, 0)))",
    "blur": "(AT(-1, 0) + AT(1, 0) + AT(0, -1) + AT(0, 1) + 4 * AT(0, 0)) * 0.125f",
    "edges": "fabs(AT(1, 0) - AT(-1, 0)) + fabs(AT(0, 1) - AT(0, -1))",
    "root": "sqrt(fabs(AT(0, 0)))",
    "limit": "clamp(AT(0, 0), 0.05f, 0.9f)",
}
_RECIPES = (
    ("gain", "blur", "tone", "root", "limit"),
    ("tone", "gain", "edges", "root", "limit"),
    ("gain", "tone", "root", "limit"),
)


def _image_kernel(context: cl.Context, stages: tuple[str, ...]) -> cl.Kernel:
    """Each stage is a function of a pixel's place, and calls the one before."""
    head = "(global const float *in, int w, int h, int x, int y)"
    lines = [f"static inline float f0{head} {{ return in[y * w + x]; }}"]
    for number, stage in enumerate(stages):
        place = "clamp(x + (dx), 0, w - 1), clamp(y + (dy), 0, h - 1)"
        place = place if "AT(1" in _STAGES[stage] else "x, y"
        lines += [
            f"#undef AT\n#define AT(dx, dy) f{number}(in, w, h, {place})",
            f"static inline float f{number + 1}{head} {{ return {_STAGES[stage]}; }}",
        ]
    name = "_".join(stages)
    lines.append(f"""kernel void {name}(global float *out, global const float *in, int w, int h) {{
        int x = get_global_id(0), y = get_global_id(1);
        if (x < w && y < h) out[y * w + x] = f{len(stages)}(in, w, h, x, y);
    }}""")
    kernel = cl.Kernel(cl.Program(context, "\n".join(lines)).build(), name)
    kernel.set_scalar_arg_dtypes([None, None, i32, i32])
    return kernel


def images(queue: cl.CommandQueue, n: int, by_hand: bool) -> Job:
    """Each frame goes through the stages that are chosen for it."""
    width = 1 << (n.bit_length() // 2)
    height = n // width
    (frame,) = _inputs(queue, width * height, 1, pooled=False)
    steps = [[recipe] if by_hand else [(stage,) for stage in recipe] for recipe in _RECIPES]
    kernels = {step: _image_kernel(queue.context, step) for recipe in steps for step in recipe}

    def process(image: cla.Array, recipe: list[tuple[str, ...]], result: cla.Array) -> cla.Array:
        for step in recipe:
            out = result if step is recipe[-1] else cla.empty_like(image)
            kernels[step](queue, (width, height), None, out.data, image.data, width, height)
            image = out
        queue.finish()
        return image

    results = [cla.empty_like(frame) for _ in steps]
    return lambda: [process(frame, *each) for each in zip(steps, results, strict=True)]


def conjugate_gradients(queue: cl.CommandQueue, n: int, by_hand: bool) -> Job:
    """Four steps on a tridiagonal matrix."""
    (b,), context = _inputs(queue, n, 1), queue.context
    product = "2.01f * p[i] - (i > 0 ? p[i - 1] : 0) - (i + 1 < n ? p[i + 1] : 0)"
    vectors = "float *x, float *r, const float *p, const float *ap"
    apply = ElementwiseKernel(context, "float *ap, const float *p", f"ap[i] = {product}")
    step = ElementwiseKernel(
        context, f"{vectors}, float alpha", "x[i] += alpha * p[i]; r[i] -= alpha * ap[i]"
    )
    turn = ElementwiseKernel(
        context, "float *p, const float *r, float beta", "p[i] = r[i] + beta * p[i]"
    )

    def job() -> list[cla.Array]:
        x, r, p = cla.zeros_like(b), b.copy(), b.copy()
        rr = cla.dot(r, r).get()[()]
        for _ in range(4):
            if by_hand:
                apply(ap := cla.empty_like(p), p)
            else:
                ap = f32(2.01) * p
                ap[1:] -= p[:-1]
                ap[:-1] -= p[1:]
            alpha = rr / cla.dot(p, ap).get()[()]
            if by_hand:
                step(x, r, p, ap, alpha)
            else:
                x += alpha * p
                r -= alpha * ap
            rr, old = cla.dot(r, r).get()[()], rr
            if by_hand:
                turn(p, r, rr / old)
            else:
                p = r + rr / old * p
        return [x, p]

    return job


def runge_kutta(queue: cl.CommandQueue, n: int, by_hand: bool) -> Job:
    """One classical step of logistic growth, with a step size that keeps changing."""
    y, rate = _inputs(queue, n, 2)
    steps = cycle(np.linspace(0.01, 0.02, 1000, dtype=f32))
    kernel = ElementwiseKernel(
        queue.context,
        "float *out, const float *y, const float *r, float h",
        """float k1 = F(y[i]), k2 = F(y[i] + h / 2 * k1), k3 = F(y[i] + h / 2 * k2);
        out[i] = y[i] + h / 6 * (k1 + 2 * k2 + 2 * k3 + F(y[i] + h * k3))""",
        preamble="#define F(y) (r[i] * (y) * (1 - (y)))",
    )

    def slope(y: cla.Array) -> cla.Array:
        return rate * y * (1 - y)

    def job() -> list[cla.Array]:
        h = next(steps)
        if by_hand:
            kernel(out := cla.empty_like(y), y, rate, h)
            return [out]
        k1 = slope(y)
        k2 = slope(y + h / f32(2) * k1)
        k3 = slope(y + h / f32(2) * k2)
        k4 = slope(y + h * k3)
        return [y + h / f32(6) * (k1 + 2 * k2 + 2 * k3 + k4)]

    return job


JOBS: dict[str, Callable[[cl.CommandQueue, int, bool], Job]] = {
    "expression": expression,
    "expression_unpooled": partial(expression, pooled=False),
    "gaussian": gaussian,
    "chi_square": chi_square,
    "images": images,
    "conjugate_gradients": conjugate_gradients,
    "runge_kutta": runge_kutta,
}
