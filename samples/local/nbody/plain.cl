kernel void run(global float4 *out, global const float4 *bodies, int n) {
    int i = get_global_id(0);
    if (i >= n) return;
    float4 me = bodies[i], sum = 0;
    for (int j = 0; j < n; j++) sum = add_pull(sum, me, bodies[j]);
    out[i] = sum;
}
