#include "heat.h"

double relax(int n, double grid[][n]) {
    double residual = 0;
#pragma omp parallel for reduction(+ : residual)
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) residual += grid[i][j] = (grid[i][j] + SOURCE) / ORDER;
    return residual;
}
