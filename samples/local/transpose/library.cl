#include <launchopt/local.h>

kernel void run(global float *out, global const float *in, int w, int h, local float *s) {
    lo_tile t = lo_tile_2d(w, h, 0, 8);
    lo_load(s, t, in, LO_CLAMP);
    lo_store_transposed(out, t, s);
}
