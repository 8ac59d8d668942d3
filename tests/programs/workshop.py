"""An application to record: a header, a macro, overlapping buffers, an image and local memory.

tests/offline/version1 was made from it, and must never be made again.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyopencl as cl
from kit import CHURN, MF, context, f32, i32, u32, upload, words

SIZE = 2048
HEADER = "typedef float real;\n#define HALF 0.5f\n"
SOURCE = f"""#include "réel.h"
{CHURN}
// WIDE is right at any value, and SKEW only at 0.
kernel void stir(global uint *out, global const uint *in, uint key, int rounds)
{{
    size_t i = get_global_id(0);
    uint x = in[i] + SKEW;
    for (int part = 0; part < WIDE; part++)
        x = churn(x, key, rounds / WIDE);
    out[i] = x;
}}

kernel void blend(global real *out, global const real *whole, global const float2 *part,
                  real share, global int *unused, local real *spare)
{{
    size_t i = get_global_id(0);
    spare[get_local_id(0)] = whole[i] * HALF;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = spare[0] + part[i].y * share;
}}

kernel void flip(write_only image2d_t out, read_only image2d_t in, sampler_t sampler)
{{
    int x = get_global_id(0), y = get_global_id(1);
    write_imagef(out, (int2)(x, y), read_imagef(in, sampler, (int2)(7 - x, y)));
}}
"""
NUMBERS = np.arange(512, dtype=f32)  # their products are exact, so every device agrees
PIXELS = np.arange(4 * 8 * 4, dtype=f32).reshape(4, 8, 4)
ROUNDS = 4096


def main(options=("-DWIDE=1", "-D", "SKEW=0")):
    queue = cl.CommandQueue(context())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "réel.h").write_text(HEADER)
        program = cl.Program(context(), SOURCE).build([*options, "-I", folder])
    stir, blend, flip = (cl.Kernel(program, name) for name in ("stir", "blend", "flip"))
    out, data = upload(np.zeros(SIZE, u32)), upload(words(2, SIZE))
    for _ in range(3):
        stir(queue, (SIZE,), None, out, data, u32(7), i32(ROUNDS))
    whole = upload(NUMBERS, MF.COPY_HOST_PTR | MF.HOST_NO_ACCESS)
    part, mixed = whole.get_sub_region(1024, 1024), upload(np.zeros(64, f32))
    blend(queue, (64,), (16,), mixed, whole, part, f32(0.25), None, cl.LocalMemory(64))
    layout = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT)
    images = [
        cl.create_image(context(), MF.COPY_HOST_PTR, layout, (8, 4), hostbuf=pixels)
        for pixels in (np.zeros_like(PIXELS), PIXELS)
    ]
    sampler = cl.Sampler(context(), False, cl.addressing_mode.CLAMP, cl.filter_mode.NEAREST)
    flip(queue, (8, 4), None, *images, sampler)
    queue.finish()


if __name__ == "__main__":
    main(*[sys.argv[1:]] * (len(sys.argv) > 1))
