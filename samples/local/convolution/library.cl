#include <launchopt/local.h>

kernel void run(global float *out, global const float *in, constant float *f, int w, int h,
                local float *s) {
    lo_tile t = lo_tile_2d(w, h, R, 8);
    lo_load(s, t, in, LO_CLAMP);
    lo_each(t, c) {
        float sum = 0;
        lo_window_2d(t, dx, dy) sum += f[(dy + R) * (2 * R + 1) + dx + R] * lo_at_2d(s, c, dx, dy);
        out[c.index] = sum;
    }
}
