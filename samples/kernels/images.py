"""Image processing, on buffers."""

import numpy as np

from .case import Case
from .parameters import floats, integers, output
from .sizes import Scale

i32, f32 = np.int32, np.float32


def sobel(scale: Scale) -> Case:
    n = scale.extent(4096, 12288, power=2)
    return Case(
        {
            "edges": output(n * n, "uchar"),
            "a": integers(n * n, 256, "uchar"),
            "w": i32(n),
            "h": i32(n),
        },
        (n, n),
        (16, 16),
        """
        int x = get_global_id(0), y = get_global_id(1), c = y*w + x;
        if (x < 1 || y < 1 || x >= w - 1 || y >= h - 1) return;
        int gx = a[c - w + 1] + 2*a[c + 1] + a[c + w + 1]
               - a[c - w - 1] - 2*a[c - 1] - a[c + w - 1];
        int gy = a[c + w - 1] + 2*a[c + w] + a[c + w + 1]
               - a[c - w - 1] - 2*a[c - w] - a[c - w + 1];
        edges[c] = convert_uchar_sat(sqrt((float)(gx*gx + gy*gy)));""",
    )


def median(scale: Scale) -> Case:
    """3 by 3, by a selection sort that stops at the middle."""
    n = scale.extent(512, 7168, power=2)
    return Case(
        {"o": output(n * n), "a": floats(n * n), "w": i32(n), "h": i32(n)},
        (n, n),
        (16, 16),
        """
        int x = get_global_id(0), y = get_global_id(1), count = 0;
        if (x >= w || y >= h) return;
        float window[9];
        for (int dy = -1; dy <= 1; dy++)
            for (int dx = -1; dx <= 1; dx++)
                window[count++] = a[clamp(y + dy, 0, h - 1) * w + clamp(x + dx, 0, w - 1)];
        for (int i = 0; i < 5; i++)
            for (int j = i + 1; j < 9; j++)
                if (window[j] < window[i]) {
                    float t = window[i];
                    window[i] = window[j];
                    window[j] = t;
                }
        o[y*w + x] = window[4];""",
    )


def bilateral(scale: Scale) -> Case:
    n = scale.extent(256, 4096, power=2)
    return Case(
        {
            "o": output(n * n),
            "a": floats(n * n),
            "sigma_space": f32(2),
            "sigma_range": f32(0.25),
            "r": i32(3),
            "w": i32(n),
            "h": i32(n),
        },
        (n, n),
        (16, 16),
        """
        int x = get_global_id(0), y = get_global_id(1);
        if (x >= w || y >= h) return;
        float centre = a[y*w + x], sum = 0, total = 0;
        for (int dy = -r; dy <= r; dy++)
            for (int dx = -r; dx <= r; dx++) {
                int u = x + dx, v = y + dy;
                if (u < 0 || v < 0 || u >= w || v >= h) continue;
                float value = a[v*w + u], d = value - centre;
                float weight = exp(-(dx*dx + dy*dy) / (2 * sigma_space * sigma_space))
                             * exp(-d * d / (2 * sigma_range * sigma_range));
                sum += weight * value;
                total += weight;
            }
        o[y*w + x] = sum / total;""",
    )


def rotate_bilinear(scale: Scale) -> Case:
    n = scale.extent(768, 7936, power=2)
    return Case(
        {"o": output(n * n), "a": floats(n * n), "angle": f32(0.4), "w": i32(n), "h": i32(n)},
        (n, n),
        (16, 16),
        """
        int x = get_global_id(0), y = get_global_id(1);
        if (x >= w || y >= h) return;
        float c = cos(angle), s = sin(angle), dx = x - 0.5f * w, dy = y - 0.5f * h;
        float u = c*dx - s*dy + 0.5f * w, v = s*dx + c*dy + 0.5f * h;
        int left = (int)floor(u), top = (int)floor(v);
        float value = 0;
        if (left >= 0 && top >= 0 && left < w - 1 && top < h - 1) {
            const __global float *p = a + top*w + left;
            float fu = u - left, fv = v - top;
            value = (1 - fv) * ((1 - fu) * p[0] + fu * p[1])
                  + fv * ((1 - fu) * p[w] + fu * p[w + 1]);
        }
        o[y*w + x] = value;""",
    )


def rgb_to_grey(scale: Scale) -> Case:
    n = scale.extent(1 << 23, 120_000_000)
    return Case(
        {"grey": output(n, "uchar"), "rgb": integers(3 * n, 256, "uchar"), "n": i32(n)},
        (n,),
        (256,),
        """
        int i = get_global_id(0);
        if (i < n)
            grey[i] = (uchar)(0.299f * rgb[3*i] + 0.587f * rgb[3*i + 1] + 0.114f * rgb[3*i + 2]);
        """,
    )


def histogram(scale: Scale) -> Case:
    """Counts in local memory, then adds each group's counts to the total."""
    n, per_item = scale.extent(1 << 22, 1 << 28), 64
    return Case(
        {
            "bins": output(256, "uint"),
            "pixels": integers(n, 256, "uchar"),
            "per_item": i32(per_item),
            "n": i32(n),
        },
        (-(-n // per_item),),
        (256,),
        """
        __local uint counts[256];
        int lid = get_local_id(0), start = get_group_id(0) * 256 * per_item;
        counts[lid] = 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < per_item; j++) {
            int i = start + j*256 + lid;
            if (i < n) atomic_inc(&counts[pixels[i]]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        atomic_add(&bins[lid], counts[lid]);""",
    )


def transpose(scale: Scale) -> Case:
    w, h = scale.extent(2048, 8192, power=2), scale.extent(1536, 7680, power=2)
    return Case(
        {"o": output(w * h), "a": floats(w * h), "w": i32(w), "h": i32(h)},
        (w, h),
        (16, 16),
        """
        int x = get_global_id(0), y = get_global_id(1);
        if (x < w && y < h) o[x*h + y] = a[y*w + x];""",
    )


KERNELS = sobel, median, bilateral, rotate_bilinear, rgb_to_grey, histogram, transpose
