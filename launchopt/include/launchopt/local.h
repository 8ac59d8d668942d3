/* launchopt/local.h: tiles, streams, reductions and scans in local memory, for any element type
 * and any local size.
 *
 * Whatever is marked "collective" must be reached by the whole work-group with the same sizes. It
 * places its own barriers, before and after. Macros may evaluate an argument more than once.
 * Names that end in an underscore are private. launchopt/local.py repeats the sizes of the layouts.
 */
#ifndef LAUNCHOPT_LOCAL_H
#define LAUNCHOPT_LOCAL_H

#define LO_INLINE_ static inline __attribute__((always_inline, unused))
#define LO_BANKS_ 32
#define lo_sync() barrier(CLK_LOCAL_MEM_FENCE)

/* The work-group ------------------------------------------------------------------------------ */

/* `#define LO_GROUP 32, 8, 1` ahead of this header makes the local size a constant. Every kernel
 * that follows then requires it, so that a launch with another size fails. */
#ifdef LO_GROUP
#ifndef kernel
#define kernel __attribute__((reqd_work_group_size(LO_GROUP))) kernel
#endif
#ifndef __kernel
#define __kernel __attribute__((reqd_work_group_size(LO_GROUP))) __kernel
#endif
LO_INLINE_ int lo_pick_(int dim, int x, int y, int z) { return dim == 0 ? x : dim == 1 ? y : z; }
LO_INLINE_ int lo_size_(int dim) { return lo_pick_(dim, LO_GROUP); }
LO_INLINE_ int lo_id_(int dim) { return lo_size_(dim) == 1 ? 0 : (int)get_local_id(dim); }
#else
LO_INLINE_ int lo_size_(int dim) { return (int)get_local_size(dim); }
LO_INLINE_ int lo_id_(int dim) { return (int)get_local_id(dim); }
#endif

/* Loops over run-time sizes cannot be unrolled, which is no reason for a warning. */
#pragma clang diagnostic ignored "-Wpass-failed"

/* A GPU copies a tile best on a single unrolled path, with all its loads in flight together.
 * A CPU pays for a clamp with a gather, and for unrolling with long builds. */
#if defined(__NV_CL_C_VERSION) || defined(cl_nv_pragma_unroll) || defined(__AMDGCN__)
#define LO_GPU_ 1
#define LO_UNROLL_ _Pragma("unroll")
#define LO_UNROLL_ON_GPU_ LO_UNROLL_
#define LO_UNROLL_STREAM_ _Pragma("unroll 16")
#else
#define LO_GPU_ 0
#define LO_UNROLL_ _Pragma("clang loop unroll(full)")
#define LO_UNROLL_ON_GPU_
#define LO_UNROLL_STREAM_
#endif

/* How many work-items the group has, and which of them this is. */
LO_INLINE_ int lo_items(void) { return lo_size_(0) * lo_size_(1) * lo_size_(2); }
LO_INLINE_ int lo_item(void) {
    return (lo_id_(2) * lo_size_(1) + lo_id_(1)) * lo_size_(0) + lo_id_(0);
}

/* Deals 0 <= i < count out to `step` work-items. All of them go round equally often, which lets
 * compilers unroll and vectorize, and only the last round needs its test. */
#define LO_DEAL_(i, count, id, step)                                                               \
    for (int i##0 = 0, i = (id); i##0 < (count); i##0 += (step), i = i##0 + (id))
#define LO_DEALT_(i, count, step) ((i##0 + (step) <= (count)) | (i < (count)))

/* An `if` that leaves no room for the caller's `else`. */
#define LO_IF_(condition)                                                                          \
    if (!(condition)) {                                                                            \
    } else

#define LO_SHARE_(i, count)                                                                        \
    LO_DEAL_(i, count, lo_item(), lo_items()) LO_IF_(LO_DEALT_(i, count, lo_items()))
#define LO_ALONG_(i, count, dim) LO_UNROLL_ON_GPU_ LO_DEAL_(i, count, lo_id_(dim), lo_size_(dim))
#define LO_BOX_(i, j, k, width, height, depth)                                                     \
    LO_ALONG_(k, depth, 2) LO_ALONG_(j, height, 1) LO_ALONG_(i, width, 0)                          \
    LO_IF_(LO_DEALT_(i, width, lo_size_(0)) & LO_DEALT_(j, height, lo_size_(1))                    \
           & LO_DEALT_(k, depth, lo_size_(2)))

/* Layouts ------------------------------------------------------------------------------------- */

/* A matrix whose rows and columns are both free of bank conflicts. */
LO_INLINE_ int lo_padded(int row, int column, int width) { return row * (width | 1) + column; }

/* Element k of this work-item's `count`, which lie side by side. */
LO_INLINE_ int lo_blocked(int k, int count) { return lo_padded(lo_item(), k, count); }

/* Element k of this work-item's, all in one bank, so that k may differ between work-items. */
LO_INLINE_ int lo_cycle_(void) { return (lo_items() + LO_BANKS_ - 1) & -LO_BANKS_; }
LO_INLINE_ int lo_cyclic(int k) { return k * lo_cycle_() + lo_item(); }

/* Filling, copying and streaming -------------------------------------------------------------- */

/* Collective: s[i] = value, for i < count. */
#define lo_fill(s, count, value)                                                                   \
    do {                                                                                           \
        lo_sync();                                                                                 \
        LO_SHARE_(lo_i_, count) (s)[lo_i_] = (value);                                              \
        lo_sync();                                                                                 \
    } while (0)

/* Collective: to[i] = from[i], for i < count, into local memory or out of it. */
#define lo_copy(to, from, count) lo_fill(to, count, (from)[lo_i_])

/* An element: its index in the global array, and its slot in local memory. */
typedef struct {
    int index, slot;
} lo_element;

/* Collective loop: every work-item sees in[0] to in[count - 1] in order, as s[e.slot]. */
#define lo_stream(s, in, count, e)                                                                 \
    for (int e##_first_ = 0; e##_first_ < (count) && (LO_FETCH_(s, in, count, e##_first_), 1);     \
         e##_first_ += lo_items())                                                                 \
    LO_UNROLL_STREAM_                                                                              \
    for (lo_element e = {e##_first_, 0}; e.slot < lo_min_(lo_items(), (count) - e##_first_);       \
         e.slot++, e.index++)
#define LO_FETCH_(s, in, count, first)                                                             \
    lo_sync(), (s)[lo_item()] = (in)[lo_min_((first) + lo_item(), (count) - 1)], lo_sync()
LO_INLINE_ int lo_min_(int a, int b) { return a < b ? a : b; }

/* Tiles --------------------------------------------------------------------------------------- */

typedef struct {
    int extent, stride; /* of the global array, in elements */
    int first, size;    /* the part of it that this group owns */
    int radius, cells;  /* of the halo, and for each work-item */
    int pitch;          /* in local memory */
} lo_axis;

typedef struct {
    lo_axis x, y, z;
} lo_tile;

/* A place in a tile: its coordinates and index in the global array, its slot, and which of
 * this work-item's cells it is. */
typedef struct {
    int x, y, z, index, slot, k, row_, plane_;
} lo_cell;

LO_INLINE_ lo_axis lo_axis_(int dim, int extent, int radius, int cells) {
    int size = lo_size_(dim) * cells;
    lo_axis axis = {extent, 1, (int)get_group_id(dim) * size, size, radius, cells, 1};
    return axis;
}

LO_INLINE_ int lo_span_(lo_axis axis) { return axis.size + 2 * axis.radius; }

LO_INLINE_ lo_tile lo_tile_(lo_axis x, lo_axis y, lo_axis z) {
    /* A warp that covers several rows should find each in the banks that follow the last one's.
     * Otherwise an odd pitch serves both rows and columns. */
    int width = lo_span_(x), folded = lo_size_(0) % LO_BANKS_ && y.cells == 1 && x.radius;
    y.pitch = folded ? width + ((lo_size_(0) - width) & (LO_BANKS_ - 1)) : width | 1;
    z.pitch = y.pitch * lo_span_(y);
    y.stride = x.extent;
    z.stride = x.extent * y.extent;
    lo_tile tile = {x, y, z};
    return tile;
}

/* This group's tile of an array. Each work-item owns `cells` cells, along the last axis. */
LO_INLINE_ lo_tile lo_tile_1d(int length, int radius, int cells) {
    return lo_tile_(lo_axis_(0, length, radius, cells), lo_axis_(1, 1, 0, 1), lo_axis_(2, 1, 0, 1));
}

LO_INLINE_ lo_tile lo_tile_2d(int width, int height, int radius, int cells) {
    return lo_tile_(
        lo_axis_(0, width, radius, 1), lo_axis_(1, height, radius, cells), lo_axis_(2, 1, 0, 1));
}

LO_INLINE_ lo_tile lo_tile_3d(int width, int height, int depth, int radius, int cells) {
    return lo_tile_(
        lo_axis_(0, width, radius, 1),
        lo_axis_(1, height, radius, 1),
        lo_axis_(2, depth, radius, cells));
}

/* The same, with a radius and a number of cells for each axis. */
LO_INLINE_ lo_tile lo_tile_of(int3 extent, int3 radius, int3 cells) {
    return lo_tile_(
        lo_axis_(0, extent.x, radius.x, cells.x),
        lo_axis_(1, extent.y, radius.y, cells.y),
        lo_axis_(2, extent.z, radius.z, cells.z));
}

/* The cell at (x, y, z) from the tile's first own cell. The halo starts at minus the radius. */
LO_INLINE_ lo_cell lo_cell_at(lo_tile t, int x, int y, int z) {
    lo_cell c = {t.x.first + x, t.y.first + y, t.z.first + z, 0, 0, 0, t.y.pitch, t.z.pitch};
    c.index = c.z * t.z.stride + c.y * t.y.stride + c.x;
    c.slot = (z + t.z.radius) * t.z.pitch + (y + t.y.radius) * t.y.pitch + x + t.x.radius;
    return c;
}

/* A work-item's cells are a group's width apart along x, which coalesces, and adjacent along y
 * and z, where they share their neighbours in registers. */
LO_INLINE_ int lo_own_(lo_axis axis, int dim, int k) {
    return dim ? lo_id_(dim) * axis.cells + k : k * lo_size_(0) + lo_id_(0);
}

/* Written as steps from the first cell, so that a compiler sees which addresses are equal. */
LO_INLINE_ lo_cell lo_own_cell_(lo_tile t, int i, int j, int k) {
    lo_cell c = lo_cell_at(t, lo_own_(t.x, 0, 0), lo_own_(t.y, 1, 0), lo_own_(t.z, 2, 0));
    c.k = (k * t.y.cells + j) * t.x.cells + i;
    i *= lo_size_(0);
    c.x += i, c.y += j, c.z += k;
    c.index += k * t.z.stride + j * t.y.stride + i;
    c.slot += k * t.z.pitch + j * t.y.pitch + i;
    return c;
}

/* This work-item's first cell, and whether a cell lies in the array. */
LO_INLINE_ lo_cell lo_own(lo_tile t) { return lo_own_cell_(t, 0, 0, 0); }
LO_INLINE_ int lo_within_(int i, int extent) { return (uint)i < (uint)extent; }
LO_INLINE_ int lo_inside(lo_tile t, lo_cell c) {
    return lo_within_(c.x, t.x.extent) & lo_within_(c.y, t.y.extent) & lo_within_(c.z, t.z.extent);
}

/* The element at an offset from a cell. It can be assigned to. */
#define lo_at_1d(s, c, dx) (s)[(c).slot + (dx)]
#define lo_at_2d(s, c, dx, dy) (s)[(c).slot + (dy) * (c).row_ + (dx)]
#define lo_at_3d(s, c, dx, dy, dz) (s)[(c).slot + (dz) * (c).plane_ + (dy) * (c).row_ + (dx)]

/* Loops over the offsets that the halo allows, with the last moving fastest: a work-item's cells
 * lie along that axis, so few values are in registers at a time. */
#define LO_AROUND_(d, axis) LO_UNROLL_ for (int d = -(axis).radius; d <= (axis).radius; d++)
#define lo_window_1d(t, dx) LO_AROUND_(dx, (t).x)
#define lo_window_2d(t, dx, dy) LO_AROUND_(dx, (t).x) LO_AROUND_(dy, (t).y)
#define lo_window_3d(t, dx, dy, dz) lo_window_2d(t, dx, dy) LO_AROUND_(dz, (t).z)

#define LO_WITH_(c, cell) for (lo_cell c = cell, *c##_once_ = &c; c##_once_; c##_once_ = 0)

/* Loops over all of this work-item's cells, in the array or not. */
#define lo_cells(t, c)                                                                             \
    LO_OWN_(c##_k_, (t).z) LO_OWN_(c##_j_, (t).y) LO_OWN_(c##_i_, (t).x)                           \
    LO_WITH_(c, lo_own_cell_(t, c##_i_, c##_j_, c##_k_))
#define LO_OWN_(k, axis) LO_UNROLL_ for (int k = 0; k < (axis).cells; k++)

/* Loops over those that lie in the array. */
#define lo_each(t, c) lo_cells(t, c) LO_IF_(lo_inside(t, c))

/* Deals out the tile and a margin around it. The indices count from the margin's corner. */
#define LO_COVER_(t, i, j, k, mx, my, mz)                                                          \
    LO_BOX_(i, j, k, (t).x.size + 2 * (mx), (t).y.size + 2 * (my), (t).z.size + 2 * (mz))

/* Collective loop: deals out the tile's cells and a margin of its halo, to compute another local
 * array of the same shape. Cells beyond the array's edge are included. */
#define lo_stage(t, c, mx, my, mz)                                                                 \
    for (int c##_open_ = (lo_sync(), 1); c##_open_; lo_sync(), c##_open_ = 0)                      \
    LO_COVER_(t, c##_i_, c##_j_, c##_k_, mx, my, mz)                                               \
    LO_WITH_(c, lo_cell_at(t, c##_i_ - (mx), c##_j_ - (my), c##_k_ - (mz)))

/* What lies beyond the edge of `a b c d`. */
enum {
    LO_CLAMP,  /* a a a | a b c d | d d d */
    LO_WRAP,   /* b c d | a b c d | a b c */
    LO_MIRROR, /* d c b | a b c d | c b a */
    LO_REFLECT /* c b a | a b c d | d c b */
};

/* The coordinate that `i` stands for. Only a halo that is wider than the array goes round twice. */
LO_INLINE_ int lo_border(int i, int extent, int border) {
    if (border == LO_CLAMP) return lo_min_(i < 0 ? 0 : i, extent - 1);
    if (extent < 2) return 0;
    int repeat = border == LO_REFLECT;
    while (!lo_within_(i, extent))
        if (border == LO_WRAP) i += i < 0 ? extent : -extent;
        else i = i < 0 ? -i - repeat : 2 * (extent - 1) - i + repeat;
    return i;
}

LO_INLINE_ int lo_border_index_(lo_tile t, lo_cell c, int border) {
    return lo_border(c.z, t.z.extent, border) * t.z.stride
         + lo_border(c.y, t.y.extent, border) * t.y.stride + lo_border(c.x, t.x.extent, border);
}

LO_INLINE_ int lo_fits_(lo_axis axis, int margin) {
    return (axis.first >= margin) & (axis.first + axis.size + margin <= axis.extent);
}

LO_INLINE_ int lo_clear_(lo_tile t, int mx, int my, int mz) {
    return lo_fits_(t.x, mx) & lo_fits_(t.y, my) & lo_fits_(t.z, mz);
}

/* Most tiles touch no edge, and take a path with no tests. */
#define LO_LOAD_(s, t, in, split, near_edge)                                                       \
    do {                                                                                           \
        const lo_tile lo_t_ = (t);                                                                 \
        const int lo_x_ = lo_t_.x.radius, lo_y_ = lo_t_.y.radius, lo_z_ = lo_t_.z.radius;          \
        lo_sync();                                                                                 \
        if ((split) & lo_clear_(lo_t_, lo_x_, lo_y_, lo_z_))                                       \
            LO_SET_((s)[lo_c_.slot] = (in)[lo_c_.index])                                           \
        else                                                                                       \
            LO_SET_(near_edge)                                                                     \
        lo_sync();                                                                                 \
    } while (0)
#define LO_SET_(statement)                                                                         \
    {                                                                                              \
        LO_COVER_(lo_t_, lo_i_, lo_j_, lo_k_, lo_x_, lo_y_, lo_z_) {                               \
            lo_cell lo_c_ = lo_cell_at(lo_t_, lo_i_ - lo_x_, lo_j_ - lo_y_, lo_k_ - lo_z_);        \
            statement;                                                                             \
        }                                                                                          \
    }

/* Collective: loads the tile and its halo from `in`, with one of the borders above. */
#define lo_load(s, t, in, border)                                                                  \
    LO_LOAD_(s, t, in, (LO_GPU_ == 0) | ((border) != LO_CLAMP),                                    \
             (s)[lo_c_.slot] = (in)[lo_border_index_(lo_t_, lo_c_, border)])

/* Collective: the same, with `value` beyond the edge. */
#define lo_load_constant(s, t, in, value)                                                          \
    LO_LOAD_(s, t, in, 1,                                                                          \
             if (lo_inside(lo_t_, lo_c_)) (s)[lo_c_.slot] = (in)[lo_c_.index];                     \
             else (s)[lo_c_.slot] = (value))

/* Collective: writes the tile, without its halo, to `out`. */
#define lo_store(out, t, s)                                                                        \
    do {                                                                                           \
        lo_sync();                                                                                 \
        lo_each(t, lo_c_) (out)[lo_c_.index] = (s)[lo_c_.slot];                                    \
        lo_sync();                                                                                 \
    } while (0)

/* Collective: the same with x and y swapped, so that `out` has rows as long as the height. */
#define lo_store_transposed(out, t, s)                                                             \
    do {                                                                                           \
        const lo_tile lo_t_ = (t);                                                                 \
        lo_sync();                                                                                 \
        if ((LO_GPU_ == 0) & lo_clear_(lo_t_, 0, 0, 0))                                            \
            LO_TURN_(out, s, 1)                                                                    \
        else                                                                                       \
            LO_TURN_(out, s, lo_inside(lo_t_, lo_c_))                                              \
        lo_sync();                                                                                 \
    } while (0)
/* A work-item takes adjacent columns, which merged work-items can transpose in registers. */
#define LO_TURN_(out, s, wanted)                                                                   \
    {                                                                                              \
        const int lo_n_ = (lo_t_.x.size + lo_size_(1) - 1) / lo_size_(1);                          \
        LO_ALONG_(lo_k_, lo_t_.z.size, 2) LO_ALONG_(lo_j_, lo_t_.y.size, 0)                        \
        LO_UNROLL_ for (int lo_m_ = 0; lo_m_ < lo_n_; lo_m_++) {                                   \
            const int lo_i_ = lo_id_(1) * lo_n_ + lo_m_;                                           \
            lo_cell lo_c_ = lo_cell_at(lo_t_, lo_i_, lo_j_, lo_k_);                                \
            if (((lo_n_ * lo_size_(1) == lo_t_.x.size) | (lo_i_ < lo_t_.x.size))                   \
                & LO_DEALT_(lo_j_, lo_t_.y.size, lo_size_(0))                                      \
                & LO_DEALT_(lo_k_, lo_t_.z.size, lo_size_(2)) & (wanted))                          \
                (out)[(lo_c_.z * lo_t_.x.extent + lo_c_.x) * lo_t_.y.extent + lo_c_.y] =           \
                    (s)[lo_c_.slot];                                                               \
        }                                                                                          \
    }

/* Reductions and scans ------------------------------------------------------------------------ */

/* An operator is a function or macro of two values. It must be associative, and need not commute.
 * Built-ins such as min and fmax serve as they are. */
#define LO_ADD(a, b) ((a) + (b))
#define LO_MUL(a, b) ((a) * (b))

/* Builds a Fenwick tree of the group's values. The radix is odd, so that no level has bank
 * conflicts, and large, so that 1,024 work-items take four levels. */
#define LO_RADIX_ 7
#define LO_TREE_(s, x, op)                                                                         \
    lo_sync();                                                                                     \
    (s)[lo_item()] = (x);                                                                          \
    lo_sync();                                                                                     \
    for (int lo_step_ = 1; 2 * lo_step_ <= lo_items(); lo_step_ *= LO_RADIX_) {                    \
        const int lo_i_ = (lo_item() * LO_RADIX_ + 1) * lo_step_ - 1;                              \
        if (lo_i_ + lo_step_ < lo_items()) {                                                       \
            (x) = (s)[lo_i_];                                                                      \
            LO_UNROLL_ for (int lo_k_ = 1; lo_k_ < LO_RADIX_; lo_k_++) {                           \
                const int lo_j_ = lo_i_ + lo_k_ * lo_step_;                                        \
                if (lo_j_ < lo_items()) (s)[lo_j_] = (x) = op((x), (s)[lo_j_]);                    \
            }                                                                                      \
        }                                                                                          \
        lo_sync();                                                                                 \
    }

/* x = the first `count` values combined, from one node for each digit of `count` that is not 0. */
#define LO_PREFIX_(s, x, op, count)                                                                \
    for (uint lo_step_ = 1, lo_left_ = (count), lo_any_ = 0; lo_step_ <= (uint)lo_items();         \
         lo_step_ *= LO_RADIX_, lo_left_ /= LO_RADIX_)                                             \
        if (lo_left_ % LO_RADIX_) {                                                                \
            if (lo_any_) (x) = op((s)[lo_left_ * lo_step_ - 1], (x));                              \
            else (x) = (s)[lo_left_ * lo_step_ - 1];                                               \
            lo_any_ = 1;                                                                           \
        }                                                                                          \
    lo_sync()

/* Collective: replaces each work-item's variable x by all of them combined, in their order. */
#define lo_reduce(s, x, op)                                                                        \
    do {                                                                                           \
        LO_TREE_(s, x, op)                                                                         \
        LO_PREFIX_(s, x, op, lo_items());                                                          \
    } while (0)

/* Collective: the same, of the work-items up to and including this one. */
#define lo_scan_inclusive(s, x, op)                                                                \
    do {                                                                                           \
        LO_TREE_(s, x, op)                                                                         \
        LO_PREFIX_(s, x, op, lo_item() + 1);                                                       \
    } while (0)

/* Collective: the same, of the work-items before this one. The first gets `identity`. */
#define lo_scan_exclusive(s, x, op, identity)                                                      \
    do {                                                                                           \
        LO_TREE_(s, x, op)                                                                         \
        (x) = (identity);                                                                          \
        LO_PREFIX_(s, x, op, lo_item());                                                           \
    } while (0)

/* Collective: after a scan in s, sets `total` to all the values combined. */
#define lo_scan_total(s, total, op)                                                                \
    do {                                                                                           \
        LO_PREFIX_(s, total, op, lo_items());                                                      \
    } while (0)

/* Bins ---------------------------------------------------------------------------------------- */

/* Collective: sets every work-item's own bins, s[lo_cyclic(bin)], to `identity`. */
#define lo_fill_bins(s, bins, identity) lo_fill(s, (bins) * lo_cycle_(), identity)

/* Collective: out[bin] = all the work-items' s[lo_cyclic(bin)] combined, in their order.
 * Each bin starts one step after its neighbour, which keeps them in different banks. */
#define lo_reduce_bins(type, out, s, bins, op)                                                     \
    do {                                                                                           \
        lo_sync();                                                                                 \
        LO_SHARE_(lo_i_, bins) {                                                                   \
            type lo_x_ = (s)[lo_i_ * lo_cycle_()];                                                 \
            for (int lo_k_ = 1; lo_k_ < lo_items() + lo_min_(bins, LO_BANKS_) - 1; lo_k_++) {      \
                const int lo_j_ = lo_k_ - (lo_i_ & (LO_BANKS_ - 1));                               \
                if (lo_j_ > 0 && lo_j_ < lo_items())                                               \
                    lo_x_ = op(lo_x_, (s)[lo_i_ * lo_cycle_() + lo_j_]);                           \
            }                                                                                      \
            (out)[lo_i_] = lo_x_;                                                                  \
        }                                                                                          \
        lo_sync();                                                                                 \
    } while (0)

/* Collective: folds bins that the group shares into global ones, with atomic_add, atomic_max or
 * the like. Those that still hold `identity` are skipped. */
#define lo_merge_bins(out, s, bins, atomic_op, identity)                                           \
    do {                                                                                           \
        lo_sync();                                                                                 \
        LO_SHARE_(lo_i_, bins) {                                                                   \
            if ((s)[lo_i_] != (identity)) atomic_op((out) + lo_i_, (s)[lo_i_]);                    \
        }                                                                                          \
        lo_sync();                                                                                 \
    } while (0)

/* Collective: adds 1 to counts[bin] for each 0 <= i < count, where `bin` is an expression in i.
 * The groups along dimension 0 share the work. A bin that does not exist is not counted.
 * Bins are worked out in batches, since no load can overtake an atomic. */
#define LO_BATCH_ 32
#define lo_histogram(counts, s, bins, i, count, bin)                                               \
    do {                                                                                           \
        const uint lo_n_ = (count), lo_step_ = LO_BATCH_ * lo_items();                             \
        uint lo_first_ = (uint)get_group_id(0) * lo_step_;                                         \
        lo_fill(s, bins, 0);                                                                       \
        for (; lo_first_ + lo_step_ <= lo_n_; lo_first_ += (uint)get_num_groups(0) * lo_step_) {   \
            int lo_bins_[LO_BATCH_];                                                               \
            LO_UNROLL_ for (int lo_k_ = 0; lo_k_ < LO_BATCH_; lo_k_++) {                           \
                const int i = (int)lo_first_ + lo_k_ * lo_items() + lo_item();                     \
                lo_bins_[lo_k_] = (bin);                                                           \
            }                                                                                      \
            LO_UNROLL_ for (int lo_k_ = 0; lo_k_ < LO_BATCH_; lo_k_++)                             \
                if (lo_within_(lo_bins_[lo_k_], bins)) atomic_inc((s) + lo_bins_[lo_k_]);          \
        }                                                                                          \
        for (; lo_first_ < lo_n_; lo_first_ += lo_items())                                         \
            if (lo_first_ + lo_item() < lo_n_) {                                                   \
                const int i = (int)lo_first_ + lo_item(), lo_bin_ = (bin);                         \
                if (lo_within_(lo_bin_, bins)) atomic_inc((s) + lo_bin_);                          \
            }                                                                                      \
        lo_merge_bins(counts, s, bins, atomic_add, 0);                                             \
    } while (0)

#endif
