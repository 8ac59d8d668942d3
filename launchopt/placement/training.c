/* The loops that `launchopt calibrate` times. Each takes about `n` elements of the same arrays. */
#include <math.h>
#include <omp.h>
#include <stdlib.h>

static double *a, *b, *c, total;
static float *f, *g;
static int *place, *counts, n, side, edge;

#define LOOP(name) static void name(int n, int side, int edge, double *a, double *b, double *c)
#define FOR _Pragma("omp parallel for") for
#define SUM _Pragma("omp parallel for reduction(+:total)") for

LOOP(fill) { FOR (int i = 0; i < n; i++) c[i] = i; }
LOOP(copy) { FOR (int i = 0; i < n; i++) c[i] = a[i]; }
LOOP(triad) { FOR (int i = 0; i < n; i++) c[i] = a[i] + 3 * b[i]; }
LOOP(saxpy) { FOR (int i = 0; i < n; i++) g[i] = 0.5f * g[i] + f[i]; }
LOOP(dot) { SUM (int i = 0; i < n; i++) total += a[i] * b[i]; }
LOOP(entropy) { SUM (int i = 0; i < n; i++) total -= a[i] * log(a[i]); }
LOOP(waves) { FOR (int i = 0; i < n; i++) c[i] = sin(a[i]) * exp(-b[i]); }
LOOP(sigmoid) { FOR (int i = 0; i < n; i++) g[i] = 1 / (1 + expf(-f[i])); }
LOOP(lengths) { FOR (int i = 0; i < n / 4; i++) c[i] = sqrt(a[4 * i] * a[4 * i + 1] + a[4 * i + 2]); }
LOOP(gather) { FOR (int i = 0; i < n; i++) c[i] = a[place[i]]; }
LOOP(scatter) { FOR (int i = 0; i < n; i++) c[place[i]] = a[i]; }
LOOP(threshold) { FOR (int i = 0; i < n; i++) if (a[i] > 0.7) c[i] = b[i] / a[i]; }
LOOP(transpose) {
    FOR (int i = 0; i < side; i++) for (int j = 0; j < side; j++) c[i * side + j] = a[j * side + i];
}
LOOP(outer) {
    FOR (int i = 0; i < side; i++) for (int j = 0; j < side; j++) c[i * side + j] = a[i] * b[j];
}
LOOP(horner) {
    FOR (int i = 0; i < n; i++) {
        double y = 0;
        for (int k = 1; k <= 40; k++) y = y * a[i] + k;
        c[i] = y;
    }
}
LOOP(newton) {
    FOR (int i = 0; i < n; i++) {
        double x = 1;
        while (fabs(x * x - a[i]) > 1e-9) x = (x + a[i] / x) / 2;
        c[i] = x;
    }
}
LOOP(orbits) {
    FOR (int i = 0; i < side; i++) {
        double x = a[i];
        for (int k = 0; k < side; k++) x = 3.7 * x * (1 - x);
        c[i] = x;
    }
}
LOOP(few_chains) {
    FOR (int i = 0; i < 32; i++) {
        double x = a[i];
        for (int k = 0; k < n / 32; k++) x = 0.5 * x + a[i * (n / 32) + k];
        c[i] = x;
    }
}
LOOP(rows) {
    FOR (int i = 0; i < side; i++) {
        double s = 0;
        for (int j = 0; j < side; j++) s += a[i * side + j] * b[j];
        c[i] = s;
    }
}
LOOP(columns) {
    FOR (int j = 0; j < side; j++) {
        double s = 0;
        for (int i = 0; i < side; i++) s += a[i * side + j];
        c[j] = s;
    }
}
LOOP(sweep) {
    FOR (int i = 0; i < side; i++)
        for (int j = 1; j < side; j++) c[i * side + j] = 0.5 * c[i * side + j - 1] + a[i * side + j];
}
LOOP(filter) {
    FOR (int i = 0; i < n - 32; i++) {
        float s = 0;
        for (int k = 0; k < 32; k++) s += f[i + k] * f[k];
        g[i] = s;
    }
}
LOOP(jacobi) {
    FOR (int i = 1; i < side - 1; i++)
        for (int j = 1; j < side - 1; j++) {
            double *p = a + i * side + j;
            c[i * side + j] = (p[-1] + p[1] + p[-side] + p[side]) / 4;
        }
}
LOOP(laplace) {
    FOR (int z = 1; z < edge - 1; z++)
        for (int y = 1; y < edge - 1; y++)
            for (int x = 1; x < edge - 1; x++) {
                int at = (z * edge + y) * edge + x, plane = edge * edge;
                c[at] = a[at - 1] + a[at + 1] + a[at - edge] + a[at + edge] + a[at - plane] +
                        a[at + plane] - 6 * a[at];
            }
}
LOOP(product) {
    FOR (int i = 0; i < 2 * edge; i++)
        for (int j = 0; j < 2 * edge; j++) {
            double s = 0;
            for (int k = 0; k < edge; k++) s += a[i * edge + k] * b[k * 2 * edge + j];
            c[i * 2 * edge + j] = s;
        }
}
LOOP(pairs) {
    FOR (int i = 0; i < side; i++) {
        double s = 0;
        for (int j = 0; j < side; j++) s += 1 / sqrt(0.01 + (a[i] - a[j]) * (a[i] - a[j]));
        c[i] = s;
    }
}
LOOP(sparse) {
    FOR (int i = 0; i < n / 16; i++) {
        double s = 0;
        for (int k = 16 * i; k < 16 * i + 16; k++) s += a[k] * b[place[k] / 16];
        c[i] = s;
    }
}
LOOP(histogram) {
    FOR (int i = 0; i < n; i++) {
#pragma omp atomic
        counts[place[i] / 4]++;
    }
}
LOOP(deposit) {
    FOR (int i = 0; i < n; i++) {
#pragma omp atomic
        c[place[i] / 8] += a[i];
    }
}
LOOP(shuffle) { FOR (int i = 0; i < n; i++) g[place[i]] = 2 * f[i]; }
LOOP(few_peaks) {
    FOR (int i = 0; i < 16; i++) {
        float most = 0;
        for (int k = 0; k < n / 16; k++) most = fmaxf(0.99f * most, f[i * (n / 16) + k]);
        g[i] = most;
    }
}
LOOP(few_walks) {
    FOR (int i = 0; i < 64; i++) {
        unsigned state = i;
        double s = 0;
        for (int k = 0; k < n / 64; k++) s += (state = state * 1664525 + 1013904223) * 0x1p-32;
        c[i] = s;
    }
}

static void (*const loops[])(int, int, int, double *, double *, double *) = {
    fill, copy, triad, saxpy, dot, entropy, waves, sigmoid, lengths, gather, scatter, threshold,
    transpose, outer, horner, newton, orbits, few_chains, rows, columns, sweep, filter, jacobi,
    laplace, product, pairs, sparse, histogram, deposit, shuffle, few_peaks, few_walks,
};

int count_loops(void) { return sizeof loops / sizeof *loops; }

static void *fresh(void *old, size_t size) { return free(old), calloc(n, size); }

/* `size` is a power of two. */
void prepare(int size) {
    n = size, side = sqrt(n), edge = cbrt(n);
    a = fresh(a, 8), b = fresh(b, 8), c = fresh(c, 8), f = fresh(f, 4), g = fresh(g, 4);
    place = fresh(place, 4), counts = fresh(counts, 4);
    for (int i = 0; i < n; i++) {
        place[i] = i * 2654435761u & (n - 1);
        f[i] = a[i] = (place[i] + 0.5) / n, b[i] = 1 - a[i];
    }
}

/* Writing to each page takes it back from the device. */
static void take_back(volatile char *data, size_t size) {
    for (size_t at = 0; at < n * size; at += 4096) data[at] = data[at];
}

/* The seconds of one run. With `moving`, the host has the data before it and wants it after. */
double time_loop(int which, int moving) {
    double started = omp_get_wtime();
    loops[which](n, side, edge, a, b, c);
    if (moving) {
        take_back((char *)a, 8), take_back((char *)b, 8), take_back((char *)c, 8);
        take_back((char *)f, 4), take_back((char *)g, 4);
        take_back((char *)place, 4), take_back((char *)counts, 4);
    }
    return omp_get_wtime() - started;
}
