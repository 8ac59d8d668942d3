#include <launchopt/local.h>

kernel void run(global uint *counts, global const float *in, int n, local uint *s) {
    lo_histogram(counts, s, BINS, i, n, bin_of(in[i]));
}
