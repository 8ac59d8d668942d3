/* A chain of matrix products. */
#include "common.h"

static void multiply(int n, const double *a, const double *b, double *c) {
#pragma omp parallel for
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++) c[i * n + j] = 0;
        for (int k = 0; k < n; k++)
            for (int j = 0; j < n; j++) c[i * n + j] += a[i * n + k] * b[k * n + j];
    }
}

int main(int argc, char **argv) {
    int n = argument(argc, argv, 1, 2000), steps = argument(argc, argv, 2, 10);
    size_t size = (size_t)n * n * sizeof(double);
    double *a = malloc(size), *b = malloc(size), *c = malloc(size), trace = 0;
    double started = omp_get_wtime();
#pragma omp parallel for
    for (int i = 0; i < n * n; i++) a[i] = noise(i), b[i] = 2 * noise(-i) / n;
    for (int step = 0; step < steps; step++) {
        multiply(n, a, b, c);
        double *swap = a;
        a = c, c = swap;
    }
    for (int i = 0; i < n; i++) trace += a[i * n + i];
    return finish(trace, started);
}
