#ifndef ROWS
#define ROWS 1
#endif

kernel void blur(global float *out, global const float *in, int width, int height, int radius) {
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0;
#pragma unroll ROWS
    for (int dy = -radius; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++)
            sum += in[clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1)];
    out[y * width + x] = SCALE * sum;
}
