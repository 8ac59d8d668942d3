// A fixed tile, unrolled loads, and eight rows in registers that share each value read.
enum { GX = 32, GY = 4, ROWS = 8, D = 2 * R + 1, W = GX + 2 * R, H = GY * ROWS + 2 * R };

kernel __attribute__((reqd_work_group_size(GX, GY, 1)))
void run(global float *restrict out, global const float *restrict in, constant float *f,
         int w, int h) {
    local float s[H][W];
    int lx = get_local_id(0), ly = get_local_id(1);
    int x0 = get_group_id(0) * GX, y0 = get_group_id(1) * GY * ROWS;
    #pragma unroll
    for (int k = 0; k < W * H; k += GX * GY) {
        uint n = k + ly * GX + lx, j = n / W, i = n % W;
        int x = clamp(x0 + (int)i - R, 0, w - 1), y = clamp(y0 + (int)j - R, 0, h - 1);
        if (k + GX * GY <= W * H || j < H) s[j][i] = in[y * w + x];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum[ROWS] = {0};
    #pragma unroll
    for (int j = 0; j < ROWS + 2 * R; j++)
        #pragma unroll
        for (int i = 0; i < D; i++) {
            float value = s[ly * ROWS + j][lx + i];
            #pragma unroll
            for (int k = 0; k < ROWS; k++)
                if (j >= k && j - k < D) sum[k] += f[(j - k) * D + i] * value;
        }
    int x = x0 + lx, y = y0 + ly * ROWS;
    #pragma unroll
    for (int k = 0; k < ROWS; k++)
        if (x < w && y + k < h) out[(y + k) * w + x] = sum[k];
}
