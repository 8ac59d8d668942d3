#include <launchopt/local.h>

kernel void run(global float *out, global const float *in, int w, int h, local float *s) {
    lo_tile t = lo_tile_2d(w, h, R, 8);
    lo_load(s, t, in, LO_CLAMP);
    lo_each(t, c) {
        // Row by row, so that a work-item's cells have most of these sums in common.
        float sum = 0;
        lo_window_1d(t, dy) {
            float row = 0;
            lo_window_1d(t, dx) row += lo_at_2d(s, c, dx, dy);
            sum += row;
        }
        out[c.index] = sum * (1.0f / ((2 * R + 1) * (2 * R + 1)));
    }
}
