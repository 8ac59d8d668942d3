#include <launchopt/local.h>

kernel void run(global float *out, global const float *in, int w, int h,
                local float *s, local float *rows) {
    lo_tile t = lo_tile_2d(w, h, R, 8);
    lo_load(s, t, in, LO_CLAMP);
    lo_stage(t, c, 0, R, 0) {
        float row = 0;
        lo_window_1d(t, dx) row += lo_at_2d(s, c, dx, 0);
        rows[c.slot] = row;
    }
    float sum[8] = {0};
    lo_window_1d(t, dy) lo_cells(t, c) sum[c.k] += lo_at_2d(rows, c, 0, dy);
    lo_each(t, c) out[c.index] = sum[c.k] * (1.0f / ((2 * R + 1) * (2 * R + 1)));
}
