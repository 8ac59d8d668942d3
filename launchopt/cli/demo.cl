kernel void matmul(global float *c, global const float *a, global const float *b, int n)
{
    int j = get_global_id(0), i = get_global_id(1);
    float sum = 0;
    for (int k = 0; k < n; k++)
        sum += a[i * n + k] * b[k * n + j];
    c[i * n + j] = sum;
}

kernel void blur(global float *out, global const float *image, global const float *weights,
                 int n, int radius)
{
    int x = get_global_id(0), y = get_global_id(1), tap = 0;
    float sum = 0;
    for (int dy = -radius; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++)
            sum += weights[tap++] * image[clamp(y + dy, 0, n - 1) * n + clamp(x + dx, 0, n - 1)];
    out[y * n + x] = sum;
}
