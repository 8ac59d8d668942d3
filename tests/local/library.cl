#include <launchopt/local.h>

#define LOAD(t)                                                                                    \
    if (border == 4) lo_load_constant(s, t, in, -7);                                               \
    else lo_load(s, t, in, border)

int weight(lo_tile t, int dx, int dy, int dz) {
    int row = (dz + t.z.radius) * (2 * t.y.radius + 1) + dy + t.y.radius;
    return row * (2 * t.x.radius + 1) + dx + t.x.radius + 1;
}

kernel void stencil_1d(global int *out, global const int *in, int n, int r, int cells, int border,
                       local int *s) {
    lo_tile t = lo_tile_1d(n, r, cells);
    LOAD(t);
    lo_each(t, c) lo_window_1d(t, dx) out[c.x] += weight(t, dx, 0, 0) * lo_at_1d(s, c, dx);
}

kernel void stencil_2d(global int *out, global const int *in, int w, int h, int r, int cells,
                       int border, local int *s) {
    lo_tile t = lo_tile_2d(w, h, r, cells);
    LOAD(t);
    int sum[4] = {0};
    lo_window_2d(t, dx, dy) lo_cells(t, c) sum[c.k] += weight(t, dx, dy, 0) * lo_at_2d(s, c, dx, dy);
    lo_each(t, c) out[c.index] = sum[c.k];
}

kernel void stencil_3d(global int *out, global const int *in, int w, int h, int d, int r,
                       int cells, int border, local int *s) {
    lo_tile t = lo_tile_3d(w, h, d, r, cells);
    LOAD(t);
    lo_each(t, c) lo_window_3d(t, dx, dy, dz)
        out[(c.z * h + c.y) * w + c.x] += weight(t, dx, dy, dz) * lo_at_3d(s, c, dx, dy, dz);
}

kernel void stencil_of(global int *out, global const int *in, int4 extent, int4 radius, int4 cells,
                       int border, local int *s) {
    lo_tile t = lo_tile_of(extent.xyz, radius.xyz, cells.xyz);
    lo_load(s, t, in, border);
    int sum[6] = {0};
    lo_window_3d(t, dx, dy, dz)
        lo_cells(t, c) sum[c.k] += weight(t, dx, dy, dz) * lo_at_3d(s, c, dx, dy, dz);
    lo_each(t, c) out[c.index] = sum[c.k];
}

kernel void box(global int *out, global const int *in, int w, int h, int r, local int *s,
                local int *rows) {
    lo_tile t = lo_tile_2d(w, h, r, 2);
    lo_load(s, t, in, LO_WRAP);
    lo_stage(t, c, 0, r, 0) {
        rows[c.slot] = 0;
        lo_window_1d(t, dx) rows[c.slot] += lo_at_2d(s, c, dx, 0);
    }
    lo_stage(t, c, 0, 0, 0) {
        s[c.slot] = 0;
        lo_window_1d(t, dy) s[c.slot] += lo_at_2d(rows, c, 0, dy);
    }
    lo_store(out, t, s);
}

kernel void transpose(global float2 *out, global const float2 *in, int w, int h, int cells,
                      local float2 *s) {
    lo_tile t = lo_tile_2d(w, h, 0, cells);
    lo_load(s, t, in, LO_CLAMP);
    lo_store_transposed(out, t, s);
}

int everyone(void) { return get_group_id(0) * lo_items() + lo_item(); }

kernel void stream(global uint *out, global const uint *in, int n, local uint *s) {
    uint hash = everyone();
    lo_stream(s, in, n, e) hash = hash * 31 + (s[e.slot] ^ e.index);
    out[everyone()] = hash;
}

kernel void fill(global int *out, global const int *in, int some, int all, local int *s) {
    lo_fill(s, all, 5);
    lo_copy(s + 1, in, some);
    lo_copy(out, s, all);
}

// The map x -> a * x + b.
typedef struct {
    uint a, b;
} affine;

affine then(affine first, affine second) {
    affine both = {first.a * second.a, first.b * second.a + second.b};
    return both;
}

kernel void scans(global affine *out, global const affine *in, local affine *s) {
    affine inclusive = in[everyone()], exclusive = inclusive, all = inclusive, total = inclusive;
    const affine same = {1, 0};
    lo_scan_inclusive(s, inclusive, then);
    lo_scan_exclusive(s, exclusive, then, same);
    lo_scan_total(s, total, then);
    lo_reduce(s, all, then);
    out += 4 * everyone();
    out[0] = inclusive, out[1] = exclusive, out[2] = total, out[3] = all;
}

kernel void extremes(global float2 *out, global const float *in, local float *s) {
    float most = in[everyone()], sum = most;
    lo_reduce(s, most, fmax);
    lo_reduce(s, sum, LO_ADD);
    if (lo_item() == lo_items() - 1) out[get_group_id(0)] = (float2)(most, sum);
}

kernel void by_key(global affine *out, global const affine *in, global const int *keys, int bins,
                   local affine *s) {
    const affine same = {1, 0};
    lo_fill_bins(s, bins, same);
    for (int i = 3 * lo_item(); i < 3 * lo_item() + 3; i++)
        s[lo_cyclic(keys[i])] = then(s[lo_cyclic(keys[i])], in[i]);
    lo_reduce_bins(affine, out, s, bins, then);
}

kernel void histogram(global int *out, global const int *keys, int n, int bins, local int *s) {
    lo_histogram(out, s, bins, i, n, keys[i]);
}

kernel void layouts(global int *out, int count) {
    for (int k = 0; k < count; k++) {
        out[k * lo_items() + lo_item()] = lo_blocked(k, count);
        out[(count + k) * lo_items() + lo_item()] = lo_cyclic(k);
        out[(2 * count + k) * lo_items() + lo_item()] = lo_padded(lo_item(), k, count);
    }
}

kernel void tile_slots(global int *out, int r, int cells) {
    lo_tile t = lo_tile_2d(99, 99, r, cells);
    out[lo_item()] = lo_own(t).slot;
    if (!lo_item()) out[lo_items()] = t.z.pitch;
}
