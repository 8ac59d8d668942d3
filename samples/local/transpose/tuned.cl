// A padded square tile, with eight loads in flight for each work-item.
enum { TILE = 32, GY = 4 };

kernel __attribute__((reqd_work_group_size(TILE, GY, 1)))
void run(global float *restrict out, global const float *restrict in, int w, int h) {
    local float s[TILE][TILE + 1];
    int lx = get_local_id(0), ly = get_local_id(1);
    int x0 = get_group_id(0) * TILE, y0 = get_group_id(1) * TILE;
    #pragma unroll
    for (int j = 0; j < TILE; j += GY)
        s[ly + j][lx] = in[min(y0 + ly + j, h - 1) * w + min(x0 + lx, w - 1)];
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll
    for (int j = 0; j < TILE; j += GY)
        if (x0 + ly + j < w && y0 + lx < h) out[(x0 + ly + j) * h + y0 + lx] = s[lx][ly + j];
}
