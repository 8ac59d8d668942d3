// Bins in local memory, a grid-stride loop, and 16-byte loads.
enum { GROUP = 256 };

static inline void count(local uint *s, float value) {
    uint bin = bin_of(value);
    if (bin < BINS) atomic_inc(s + bin);
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(global uint *restrict counts, global const float *restrict in, int n) {
    local uint s[BINS];
    int id = get_local_id(0), first = get_global_id(0);
    for (int bin = id; bin < BINS; bin += GROUP) s[bin] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = first; i < n / 4; i += get_global_size(0)) {
        float4 v = ((global const float4 *)in)[i];
        count(s, v.x), count(s, v.y), count(s, v.z), count(s, v.w);
    }
    if (first < n % 4) count(s, in[n - 1 - first]);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int bin = id; bin < BINS; bin += GROUP)
        if (s[bin]) atomic_add(counts + bin, s[bin]);
}
