#include <launchopt/local.h>

kernel void run(global float4 *out, global const float4 *bodies, int n, local float4 *s) {
    int i = get_global_id(0);
    float4 me = bodies[min(i, n - 1)], sum = 0;
    lo_stream(s, bodies, n, e) sum = add_pull(sum, me, s[e.slot]);
    if (i < n) out[i] = sum;
}
