/* Loops that a careless translation would get wrong. Each directive ends with where it must run. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define N 600
static double a[N], shared[64], rows[40][50];
static int seen, flag[N];
#pragma omp threadprivate(seen)

static void show(const char *what, const double *values, int n) {
    double s = 0;
    for (int i = 0; i < n; i++) s += values[i] * (i % 7 + 1);
    printf("%s %.17g\n", what, s);
}

static void with_scratch(double *scratch) {
#pragma omp for // host: differs between threads
    for (int i = 0; i < N; i++) {
        for (int k = 0; k < 64; k++) scratch[k] = i + k;
        a[i] += scratch[i % 64];
    }
}

static void with_local_scratch(double *scratch) {
#pragma omp for // host: thread's own
    for (int i = 0; i < N; i++) {
        for (int k = 0; k < 64; k++) scratch[k] = i - k;
        a[i] += scratch[i % 64];
    }
}

static void never_in_a_region(void) {
#pragma omp for // host: outside any parallel region
    for (int i = 1; i < N; i++) a[i] += a[i - 1];
}

static void shift(double *to, const double *from, int n, int m) {
#pragma omp parallel for // kernel
    for (int i = 0; i < n; i++)
        for (int j = 0; j < m; j++) to[i * 50 + j] = from[i * 50 + j] + 1;
}

static void add_rows(double **to, int n, int m, int each) {
#pragma omp parallel for // kernel
    for (int i = 0; i < n; i++)
        for (int j = 0; j < each; j++)
            for (int k = 0; k < m; k++) to[i * each + j][k] = 2 * to[i * each + j][k] + j + k;
}

static void from_one(double *values, int first, int n) {
#pragma omp parallel for // kernel, host: lies outside
    for (int i = first; i < first + n; i++) values[i] = i;
}

int main(void) {
    int total = 0, pipe_ends[2];
    double partial[64] = {0}, best = 0;
#pragma omp parallel for // host: which thread
    for (int i = 0; i < N; i++) partial[omp_get_thread_num()] += i;
#pragma omp parallel
    {
        int me = omp_get_thread_num();
        double *mine = malloc(512 * sizeof *mine), largest = 0;
#pragma omp for // host: differs between threads
        for (int i = 0; i < N; i++) partial[me] += 1;
        with_scratch(mine);
        free(mine);
#pragma omp for // host: carries `largest`
        for (int i = 0; i < N; i++)
            if (a[i] > largest) largest = a[i];
#pragma omp critical
        if (largest > best) best = largest;
#pragma omp for // kernel
        for (int i = 0; i < N; i++) seen += 2;
    }
#pragma omp parallel reduction(+:total)
    total += seen;
    for (int i = 1; i < 64; i++) partial[0] += partial[i];
    printf("%g %g %d\n", partial[0], best, total);
    for (int again = 0; again < 2; again++) { /* the second time, the region has no team */
#pragma omp parallel
        {
            double scratch[64];
            if (again) with_local_scratch(scratch);
        }
    }
    never_in_a_region();
#pragma omp parallel for schedule(static) // host: wait for each other
    for (int i = 0; i < 6; i++) {
        while (i && !flag[i - 1]) {
#pragma omp flush
        }
        a[i + 1] += a[i];
#pragma omp flush
        flag[i] = 1;
    }
    show("pipeline", a, N);
#pragma omp parallel for ordered // host: ordered
    for (int i = 0; i < 3; i++) {
#pragma omp ordered
        printf("in order %d\n", i);
    }

    shift(rows[0], rows[0], 40, 50);
    shift(rows[0] + 1, rows[0], 40, 49); /* each element now depends on the one before */
    double carried[300];
#pragma omp parallel for private(carried) // kernel
    for (int i = 0; i < 40; i++)
        for (int j = 0; j < 50; j++)
            for (int k = 0; k < 300; k++) {
                carried[k] = j ? carried[k] + rows[i][j] : k;
                if (k == 299) rows[i][j] = carried[j];
            }
    show("rows", rows[0], 2000);

    double **table = malloc(240 * sizeof *table);
    for (int i = 0; i < 240; i++) table[i] = calloc(30, sizeof(double));
    add_rows(table, 20, 30, 12);
    for (int j = 1; j < 12; j++) table[j] = table[0]; /* the rows are no longer distinct */
    add_rows(table, 20, 30, 12);
    show("same row", table[0], 30);
    show("own row", table[239], 30);

    double *before = malloc(800000), *large = malloc(800000); /* the heap grows */
    from_one(large - 1, 1, 100000);
    if (pipe(pipe_ends) || write(pipe_ends[1], large + 50000, 512) != 512) return 1;
    from_one(before, 0, 64);
    if (read(pipe_ends[0], before, 256) != 256) return 2;
    show("piped", before, 64);
    from_one(large - 50000, 50000, 100000);
    show("offset", large, 100000);
    return 0;
}
