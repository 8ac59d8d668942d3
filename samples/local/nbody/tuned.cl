// Fixed tiles, the last one padded with massless bodies, and an unrolled inner loop.
enum { GROUP = 256 };

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(global float4 *restrict out, global const float4 *restrict bodies, int n) {
    local float4 s[GROUP];
    int i = get_global_id(0), id = get_local_id(0);
    float4 me = bodies[min(i, n - 1)], sum = 0;
    for (int first = 0; first < n; first += GROUP) {
        s[id] = first + id < n ? bodies[first + id] : (float4)0;
        barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll 16
        for (int j = 0; j < GROUP; j++) sum = add_pull(sum, me, s[j]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (i < n) out[i] = sum;
}
