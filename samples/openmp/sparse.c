/* The largest eigenvalue of a sparse matrix in compressed rows, by power iteration. */
#include "common.h"

struct matrix { int rows, *starts, *columns; double *values; };

static double apply(const struct matrix *m, const double *x, double *y) {
    double norm = 0;
#pragma omp parallel for reduction(+:norm)
    for (int i = 0; i < m->rows; i++) {
        double sum = 0;
        for (int k = m->starts[i]; k < m->starts[i + 1]; k++) sum += m->values[k] * x[m->columns[k]];
        y[i] = sum;
        norm += sum * sum;
    }
    return sqrt(norm);
}

int main(int argc, char **argv) {
    int n = argument(argc, argv, 1, 2000000), steps = argument(argc, argv, 2, 300);
    struct matrix m = {n, calloc(n + 1, sizeof(int))};
    double *x = malloc(n * sizeof *x), *y = malloc(n * sizeof *y), norm = 0;
    double started = omp_get_wtime();
    for (int i = 0; i < n; i++) m.starts[i + 1] = m.starts[i] + 4 + (int)(16 * noise(i));
    m.columns = malloc(m.starts[n] * sizeof(int));
    m.values = malloc(m.starts[n] * sizeof(double));
#pragma omp parallel for
    for (int i = 0; i < n; i++) {
        x[i] = 1;
        for (int k = m.starts[i]; k < m.starts[i + 1]; k++)
            m.columns[k] = n * noise(k), m.values[k] = noise(-k);
    }
    for (int step = 0; step < steps; step++) {
        norm = apply(&m, x, y);
#pragma omp parallel for
        for (int i = 0; i < n; i++) x[i] = y[i] / norm;
    }
    return finish(norm, started);
}
