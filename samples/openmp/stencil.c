/* Heat spreading through a cube. */
#include "common.h"

static void advance(int n, double from[n][n][n], double to[n][n][n]) {
#pragma omp for
    for (int z = 1; z < n - 1; z++)
        for (int y = 1; y < n - 1; y++)
            for (int x = 1; x < n - 1; x++)
                to[z][y][x] = 0.4 * from[z][y][x] +
                              0.1 * (from[z - 1][y][x] + from[z + 1][y][x] + from[z][y - 1][x] +
                                     from[z][y + 1][x] + from[z][y][x - 1] + from[z][y][x + 1]);
}

int main(int argc, char **argv) {
    int n = argument(argc, argv, 1, 320), steps = argument(argc, argv, 2, 300);
    long cells = (long)n * n * n;
    double *a = malloc(cells * sizeof *a), *b = malloc(cells * sizeof *b), energy = 0;
    double started = omp_get_wtime();
#pragma omp parallel for
    for (long i = 0; i < cells; i++) a[i] = b[i] = noise(i);
#pragma omp parallel
    for (int step = 0; step < steps; step++) {
        advance(n, (void *)a, (void *)b);
        advance(n, (void *)b, (void *)a);
    }
#pragma omp parallel for reduction(+:energy)
    for (long i = 0; i < cells; i++) energy += a[i] * a[i];
    return finish(energy, started);
}
