kernel void run(global uint *counts, global const float *in, int n) {
    int i = get_global_id(0);
    if (i >= n) return;
    int bin = bin_of(in[i]);
    if (bin >= 0 && bin < BINS) atomic_inc(counts + bin);
}
