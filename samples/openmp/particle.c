/* Bodies that all attract each other. */
#include "common.h"

typedef struct { double x, y, z; } vector;

static vector pull(vector on, vector by) {
    vector d = {by.x - on.x, by.y - on.y, by.z - on.z};
    double square = d.x * d.x + d.y * d.y + d.z * d.z + 1e-3, scale = 1 / (square * sqrt(square));
    return (vector){d.x * scale, d.y * scale, d.z * scale};
}

int main(int argc, char **argv) {
    int n = argument(argc, argv, 1, 32000), steps = argument(argc, argv, 2, 10);
    vector *place = malloc(n * sizeof *place), *speed = calloc(n, sizeof *speed);
    double dt = 0.01, energy = 0, started = omp_get_wtime();
    for (int i = 0; i < n; i++) place[i] = (vector){noise(3 * i), noise(3 * i + 1), noise(3 * i + 2)};
    for (int step = 0; step < steps; step++) {
#pragma omp parallel
        {
#pragma omp for
            for (int i = 0; i < n; i++) {
                vector sum = {0, 0, 0};
                for (int j = 0; j < n; j++) {
                    vector f = pull(place[i], place[j]);
                    sum.x += f.x, sum.y += f.y, sum.z += f.z;
                }
                speed[i].x += dt * sum.x / n, speed[i].y += dt * sum.y / n, speed[i].z += dt * sum.z / n;
            }
#pragma omp for
            for (int i = 0; i < n; i++)
                place[i].x += dt * speed[i].x, place[i].y += dt * speed[i].y, place[i].z += dt * speed[i].z;
        }
    }
    for (int i = 0; i < n; i++)
        energy += speed[i].x * speed[i].x + speed[i].y * speed[i].y + speed[i].z * speed[i].z;
    return finish(energy, started);
}
