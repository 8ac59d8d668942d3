/* A settling fluid, by lattice Boltzmann, with each cell's nine populations side by side. */
#include "common.h"

static void stream(int n, double from[n][n][9], double to[n][n][9]) {
#pragma omp for
    for (int y = 1; y < n - 1; y++)
        for (int x = 1; x < n - 1; x++) {
            double f[9], density = 0, u = 0, v = 0;
            for (int q = 0; q < 9; q++) {
                f[q] = from[y - (q / 3 - 1)][x - (q % 3 - 1)][q];
                density += f[q], u += (q % 3 - 1) * f[q], v += (q / 3 - 1) * f[q];
            }
            u /= density, v /= density;
            for (int q = 0; q < 9; q++) {
                double weight = q == 4 ? 4.0 / 9 : q % 2 ? 1.0 / 9 : 1.0 / 36;
                double along = 3 * ((q % 3 - 1) * u + (q / 3 - 1) * v);
                double rest = 1 + along + along * along / 2 - 1.5 * (u * u + v * v);
                to[y][x][q] = f[q] + 0.8 * (weight * density * rest - f[q]);
            }
        }
}

int main(int argc, char **argv) {
    int n = argument(argc, argv, 1, 1536), steps = argument(argc, argv, 2, 500);
    long count = 9L * n * n;
    double *a = malloc(count * sizeof *a), *b = malloc(count * sizeof *b), total = 0;
    double started = omp_get_wtime();
#pragma omp parallel for
    for (long i = 0; i < count; i++) a[i] = b[i] = 0.1 + 0.01 * noise(i);
#pragma omp parallel
    for (int step = 0; step < steps; step++) {
        stream(n, (void *)a, (void *)b);
        stream(n, (void *)b, (void *)a);
    }
#pragma omp parallel for reduction(+:total)
    for (long i = 0; i < count; i++) total += a[i] * a[i];
    return finish(total, started);
}
