#include <launchopt/local.h>

kernel void run(global float *out, global const float *in, constant float *f, int w, int h,
                local float *s) {
    lo_tile t = lo_tile_2d(w, h, R, 8);
    lo_load(s, t, in, LO_CLAMP);
    float sum[8] = {0};
    lo_cells(t, c) lo_window_2d(t, dx, dy)
        sum[c.k] += f[(dy + R) * (2 * R + 1) + dx + R] * lo_at_2d(s, c, dx, dy);
    lo_each(t, c) out[c.index] = sum[c.k];
}
