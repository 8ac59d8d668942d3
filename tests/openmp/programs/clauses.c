/* Each directive ends with where its loop must run. All sums are exact, so order cannot show. */
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define N 1003
static double a[N], grid[37][41], table[300], t;
static int bins[16], step;
#pragma omp threadprivate(step, table)
typedef struct { float x, y; } point;

static double sum(const double *values, int n) {
    double s = 0;
    for (int i = 0; i < n; i++) s += values[i] * (i % 7 + 1);
    return s;
}

static point turned(point p) { return (point){-p.y, p.x}; }

static void scale(double *values, int n, double by) {
#pragma omp for nowait // kernel
    for (int i = n - 1; i >= 0; i -= 2) values[i] *= by;
}

static void reductions(void) {
    double s = 5, most = -1e9, product = 1;
    unsigned least = -1, flips = 9;
    int all = 1, any = 0, last = 0, i;
    long bits = 0;
#pragma omp parallel for reduction(+:s) reduction(max:most) reduction(min:least) lastprivate(last, i) reduction(*:product) reduction(^:flips) reduction(&&:all) reduction(||:any) reduction(|:bits) // kernel
    for (i = 3; i < N; i += 3) {
        s += a[i];
        if (a[i] > most) most = a[i];
        if (i * 40503u * 65537u < least) least = i * 40503u * 65537u;
        product *= i % 100 ? 1 : 2;
        flips ^= i * i, bits |= 1l << i % 45;
        all = all && a[i] < 1e6, any = any || i == 501;
        last = 2 * i;
    }
    printf("%g %g %u %g %u %d %d %ld %d %d\n", s, most, least, product, flips, all, any, bits, last, i);
}

static void updates(void) {
    double total = 0;
    long count = 0;
    int doubled = 1, threads = 0;
#pragma omp parallel num_threads(3)
    {
        int mine[16] = {0};
#pragma omp for schedule(dynamic, 5) // kernel
        for (size_t i = 0; i < N; i++) {
            mine[i * i % 16]++;
#pragma omp atomic
            total += a[i];
#pragma omp critical
            count += i + omp_get_num_threads();
            if (i % 100 == 0) {
#pragma omp atomic
                doubled *= 2;
            }
        }
#pragma omp critical
        {
            threads++;
            for (int i = 0; i < 16; i++) bins[i] += mine[i];
        }
#pragma omp flush
#pragma omp barrier
#pragma omp master
        printf("%d threads, %d\n", threads, bins[1] * 1000 + bins[9]);
    }
    printf("%g %ld %d\n", total, count, doubled);
}

int main(int argc, char **argv) {
    int j, k, shift = argc + 6, weights[3] = {1, 2, 3};
    double work[200], local[N];
    point *points = malloc(N * sizeof *points);
#pragma omp parallel for firstprivate(shift, weights) schedule(static, 7) // kernel
    for (int i = 0; i < N; i++) {
        a[i] = floor(sqrt(i) + 3 * sin(i)) + shift + weights[i % 3] + abs(i - 9);
        points[i] = turned((point){i, fmodf(i, 4)});
        local[i] = i;
    }
    printf("%g %g %g %s\n", sum(a, N), points[N - 1].x + points[7].y, sum(local, N), argv[argc - 1]);
#pragma omp parallel private(j, k, work)
    {
#pragma omp for collapse(2) // kernel
        for (int i = 0; i < 37; i++)
            for (j = 0; j < 41; j++) {
                for (k = 0; k < 200; k++) work[k] = k * i + j;
                t = work[i + j]; /* shared, though it was meant to be private */
                grid[i][j] = t + work[199 - j];
            }
#pragma omp single
        a[0] = grid[36][40];
        scale(a, N, 2);
    }
    printf("%g %g\n", sum(a, N), sum(grid[0], 37 * 41));
    scale(a, N, 3);
    reductions();
    updates();
    step = 4;
    for (j = 0; j < 300; j++) table[j] = j;
#pragma omp parallel for copyin(step, table) // kernel
    for (int i = 0; i < N; i++) a[i] = step * table[i % 300];
    printf("%g\n", sum(a, N));
#pragma omp parallel for // kernel
    for (int i = 0; i < N; i++) {
        if (a[i] == 1196 && i < 300) { /* the first thread counts the run, so it must start it */
            printf("bad value at %d\n", i);
            exit(7);
        }
    }
    return 0;
}
