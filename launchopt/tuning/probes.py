"""Small kernels that show how a driver rounds, and where it keeps an image's pixels."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyopencl as cl

from ..compiler.c_helpers import Helpers
from ..compiler.routines import components
from ..passes.ir.builtins import Builtin
from ..passes.ir.types import Type
lazy from .driver import Driver

_ITEMS, _GROUP = (1024,), (64,)
_ARITHMETIC = """
kernel void probe(global float *out, global const float *in) {
    size_t i = get_global_id(0), n = get_global_size(0);
    float a = in[i], b = in[n + i], c = in[2*n + i], d = in[3*n + i];
    out[i] = a * b + c;
    float product = a * d;
    out[n + i] = product + c;
    out[2*n + i] = a / b;
    out[3*n + i] = c / 3.0f;
}
"""
_DESCRIPTOR = """
kernel void probe(global int *out, read_only image3d_t image, int data) {
    global int *words = *(global int *private *)__builtin_addressof(image);
    for (int i = 0; i < 10; i++) out[i] = words[i];
    if (data >= 0) out[15] = ((global int *)*(global ulong *)(words + data))[5 * 7 * 16 - 1];
}
"""
_INTERPOLATION = """
kernel void probe(global float2 *at, read_only image2d_t image) {
    const sampler_t linear = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;
    at[get_global_id(0)] = read_imagef(image, linear, at[get_global_id(0)] + 0.5f).x;
}
"""
# Other drivers are not asked, since a compiler can abort on the question.
IMAGE_LAYOUTS = {"Portable Computing Language": (0, 24, 28), "Intel(R) OpenCL": (32, 8, 16)}


def behaviour(driver: Driver, options: Sequence[str]) -> dict[str, Any]:
    """The fields of `Target` that hold for every kernel."""
    a, b, c, d = data = 1 + np.random.default_rng(0).random((4, *_ITEMS), np.float32)
    results, out = np.empty_like(data), driver.upload(data)
    driver.build(_ARITHMETIC, options).probe(driver.queue, _ITEMS, _GROUP, out, driver.upload(data))
    cl.enqueue_copy(driver.queue, results, out)
    inside, across, *quotients = (results != [a * b + c, a * d + c, a / b, c / 3]).any(axis=1)
    return {
        "contraction": "anywhere" if across else "expression" if inside else "never",
        "exact_division": not any(quotients),
        "fuses_quotients": bool(across) and _absorbed(driver, "", "x[0] / x[1]", "float", options),
    }


def images(driver: Driver) -> dict[str, Any]:
    """The fields of `Target` for kernels that take images."""
    layout = _image_layout(driver)
    orders = {"interpolation": cl.channel_order.R, "intensities": cl.channel_order.INTENSITY}
    found = {name: _interpolation(driver, order) for name, order in orders.items() if layout}
    return {"image_layout": layout, **found}


def fused_into_sums(driver: Driver, called: Builtin, result: Type, options: Sequence[str]) -> bool:
    """Whether a sum takes the result of a built-in before its last rounding."""
    helpers, cells = Helpers(), (f"x[{n}]" for n in range(64))
    operands = (
        f"({name})({', '.join(f'({scalar}){next(cells)}' for _ in range(count))})"
        for name, (scalar, count) in zip(called.params, map(components, called.params), strict=True)
    )
    value = f"{helpers.spelling(called)}({', '.join(operands)}){'.s0' * (result.count > 1)}"
    preamble = "\n".join(helpers.definitions.values())
    return _absorbed(driver, preamble, value, result.scalar.text, options)


def _absorbed(
    driver: Driver, preamble: str, value: str, type_: str, options: Sequence[str]
) -> bool:
    """A result less itself is zero, unless the subtraction sees more of its bits."""
    source = f"""{preamble}
        kernel void probe(global {type_} *out, global const float *in) {{
            global const float *x = in + get_global_id(0);
            out[get_global_id(0)] = {value} - out[get_global_id(0)];
        }}"""
    results = np.zeros(_ITEMS, {"half": "f2", "float": "f4", "double": "f8"}[type_])
    data = 2 * np.random.default_rng(0).random(_ITEMS[0] + 64, np.float32)
    kernel, out = driver.build(source, options).probe, driver.upload(results)
    for _ in range(2):
        kernel(driver.queue, _ITEMS, _GROUP, out, driver.upload(data))
    cl.enqueue_copy(driver.queue, results, out)
    return bool(np.nan_to_num(results).any())


def _image_layout(driver: Driver) -> Sequence[int]:
    """The layout that this driver is known for, if an image bears it out."""
    if not driver.is_known_cpu:
        return ()
    layout = IMAGE_LAYOUTS[driver.device.platform.name]
    pixels = np.arange(5 * 7 * 16, dtype=np.int32).reshape(5, 7, 16)
    channels = cl.ImageFormat(cl.channel_order.R, cl.channel_type.SIGNED_INT32)
    flags, words = cl.mem_flags.COPY_HOST_PTR, np.zeros(16, np.int32)
    data, *pitches = (offset // 4 for offset in layout)
    try:
        image = cl.create_image(driver.context, flags, channels, (16, 7, 5), hostbuf=pixels)
        kernel, out = driver.build(_DESCRIPTOR).probe, driver.upload(words)
        for follow in (-1, data):  # the address is only followed if all else is in place
            kernel(driver.queue, (1,), (1,), out, image, np.int32(follow))
            cl.enqueue_copy(driver.queue, words, out)
            if list(words[pitches]) != [64, 448]:
                return ()
    except cl.Error:
        return ()
    return layout if words[15] == pixels.flat[-1] else ()


def _interpolation(driver: Driver, order: Any) -> str:
    """Between four pixels, and between four of -0, which a sum that starts at 0 loses."""
    random = np.random.default_rng(0)
    images = random.random(4, np.float32) * np.array([[1], [-0.0]], np.float32)
    at = random.integers(0, 1 << 20, (*_ITEMS, 2)).astype(np.float32) / (1 << 20)
    channels, flags = cl.ImageFormat(order, cl.channel_type.FLOAT), cl.mem_flags.COPY_HOST_PTR
    kernel, found = driver.build(_INTERPOLATION).probe, np.empty((2, *at.shape), np.float32)
    for pixels, results in zip(images, found, strict=True):
        try:
            image = cl.create_image(driver.context, flags, channels, (2, 2), hostbuf=pixels)
        except cl.Error:
            return ""
        kernel(driver.queue, _ITEMS, _GROUP, out := driver.upload(at), image)
        cl.enqueue_copy(driver.queue, results, out)
    x, y = at.T
    weights = np.array([(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y], np.float64)
    terms = weights[:, None] * images.T[..., None]  # exact, as doubles
    fused = terms[1].astype(np.float32)
    for term in terms[[0, 2, 3]]:
        fused = (fused + term).astype(np.float32)
    rounded = reduce(np.add, terms.astype(np.float32))
    forms = {"rounded": rounded, "rounded from 0": rounded + np.float32(0), "fused": fused}
    seen = found[..., 0].tobytes()
    return next((name for name, sums in forms.items() if sums.tobytes() == seen), "")
