/* Serial loops around short work-sharing loops. Those marked `lone` go to the first thread. */
#include <omp.h>
#include <stdio.h>

#define N 4096
double a[N], b[N], table[200][24];
int owner[N], limit = 24;

static void show(const char *name) {
    double sum = 0;
    for (int i = 0; i < N; i++) sum += (i % 7 + 1) * (a[i] - b[i] / 2 + owner[i]);
    for (int t = 0; t < 200; t++) sum += table[t][t % 24];
    printf("%s %.9g\n", name, sum);
    for (int i = 0; i < N; i++) a[i] = i % 5, b[i] = owner[i] = 0;
}

static void smooth(int steps) {
    for (int t = 0; t < steps; t++) {
#pragma omp for // lone
        for (int i = 1; i < limit; i++) b[i] = (a[i - 1] + a[i + 1]) / 2;
#pragma omp for // lone
        for (long i = 1; i < limit; i++) table[t][i] = a[i] = b[limit - i] + t;
    }
}

static void between_long_loops(void) {
#pragma omp parallel
    {
#pragma omp for schedule(static) nowait
        for (int i = 0; i < 23; i++) a[i] += 3;
        for (int t = 0; t < 200; t++) {
#pragma omp for schedule(static) // lone
            for (int i = 0; i < 23; i++) a[i] = a[i] / 2 + t;
        }
#pragma omp for
        for (int i = 0; i < N; i++) b[i] = a[i % 23];
    }
}

static void of_changing_lengths(void) {
#pragma omp parallel
    for (int t = 0; t < 200; t++) {
        int n = t % 3 ? t % 11 : N;
#pragma omp for // lone
        for (int i = 0; i < n; i++) b[i] = a[n - 1 - i] + 1;
#pragma omp for // lone
        for (int i = 0; i < 4 + n % 2 * 4000; i++) a[i] = b[i / 2] / 2;
        if (t == 190) break;
    }
}

static void steered_by_their_results(void) {
#pragma omp parallel
    for (int t = 0; a[20] < 150; t++) {
#pragma omp barrier
#pragma omp for
        for (int i = 0; i < 24; i++) a[i] += 1;
    }
    static union { double value; long bits; } cells[8];
#pragma omp parallel
    for (int t = 0; cells[7].bits >> 52 < 1030; t++) {
#pragma omp barrier
#pragma omp for
        for (int i = 0; i < 8; i++) b[i] = cells[i].value += 1;
    }
}

static void with_threads_that_differ(void) {
#pragma omp parallel
    {
        int me = omp_get_thread_num();
        for (int t = 0; t < 50; t++) {
#pragma omp for schedule(static)
            for (int i = 0; i < 24; i++) owner[i] += me;
        }
    }
}

int main(void) {
    show("start");
    smooth(20);
#pragma omp parallel
    smooth(200);
    show("smooth");
    between_long_loops(), show("between");
    of_changing_lengths(), show("changing");
    steered_by_their_results(), show("steered");
    with_threads_that_differ(), show("differ");
}
