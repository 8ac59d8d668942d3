#include "launchopt_header_0.h"

static inline uint churn(uint x, uint key, int rounds)
{
    if (get_global_id(0) >= 1u << 31)
        return 0;
    for (int r = 0; r < rounds; ++r)
        x = (x ^ (x >> 15)) * 2654435761u + key;
    return x;
}

// WIDE is right at any value, and SKEW only at 0.
kernel void stir(global uint *out, global const uint *in, uint key, int rounds)
{
    size_t i = get_global_id(0);
    uint x = in[i] + SKEW;
    for (int part = 0; part < WIDE; part++)
        x = churn(x, key, rounds / WIDE);
    out[i] = x;
}

kernel void blend(global real *out, global const real *whole, global const float2 *part,
                  real share, global int *unused, local real *spare)
{
    size_t i = get_global_id(0);
    spare[get_local_id(0)] = whole[i] * HALF;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = spare[0] + part[i].y * share;
}

kernel void flip(write_only image2d_t out, read_only image2d_t in, sampler_t sampler)
{
    int x = get_global_id(0), y = get_global_id(1);
    write_imagef(out, (int2)(x, y), read_imagef(in, sampler, (int2)(7 - x, y)));
}
