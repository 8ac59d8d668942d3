/* Arrays of short rows and of structures, which a GPU keeps transposed while the host goes on
   using them. Each such loop's comment names them. */
#include <stdio.h>
#include <stdlib.h>

#define N 3001
struct body { int x, y, z; };
static double cells[40][50][5], next[40][50][5];
static int contested[N][4];
static struct { long wide; int narrow[2]; } mixed[N];

static void show(const char *name, const void *array, size_t size) {
    unsigned hash = 0;
    for (size_t i = 0; i < size; i++) hash = hash * 31 + ((const unsigned char *)array)[i];
    printf("%s %u\n", name, hash);
}

static void lattice(void) {
    for (int t = 0; t < 90; t++) {
#pragma omp parallel for // transposed: cells next
        for (int y = 1; y < 39; y++)
            for (int x = 1; x < 49; x++)
                for (int q = 0; q < 5; q++)
                    next[y][x][q] = (cells[y - 1][x][q] + cells[y][x + 1][4 - q]) / 2 + x;
#pragma omp parallel for // transposed: cells next
        for (int y = 0; y < 40; y++)
            for (int x = 0; x < 50; x++)
                for (int q = 0; q < 5; q++) cells[y][x][q] = next[y][x][q] + q + y;
        if (t == 30) show("halfway", cells, sizeof cells), cells[20][20][2] = -1;
        if (t == 60) {
#pragma omp parallel for
            for (int i = 0; i < 40 * 50 * 5; i++) ((double *)cells)[i] += i % 7;
        }
    }
    show("lattice", cells, sizeof cells);
}

/* The allocation ends in part of a structure, which every iteration reads. */
static void bodies(int n, int watched) {
    size_t size = n * sizeof(struct body) + sizeof(int);
    struct body *b = calloc(1, size);
    b[n].x = 7;
    for (int t = 0; t < 30; t++) {
#pragma omp parallel for // transposed: b
        for (int i = 0; i < n; i++) b[i].x += b[i].z % 5 + i, b[i].z += b[i].y ^ t, b[i].y += 3;
#pragma omp parallel for // transposed: b
        for (int i = 0; i < n; i++)
            for (int k = n - t % 2; k == n; k++) b[i].y += b[k].x;
        if (watched) b[t].y -= b[n - 1].z;
    }
    show("bodies", b, size);
    free(b);
}

static void others(void) {
    for (int t = 0; t < 20; t++) {
#pragma omp parallel for
        for (int i = 0; i < N; i++) contested[i][t % 4] += i, contested[i][0] ^= t;
#pragma omp parallel for
        for (int i = 0; i < 4 * N; i++) ((int *)contested)[i] += i % 3;
#pragma omp parallel for
        for (int i = 0; i < N; i++) mixed[i].wide += mixed[i].narrow[1], mixed[i].narrow[1] += i;
    }
    show("contested", contested, sizeof contested), show("mixed", mixed, sizeof mixed);
}

int main(void) {
    lattice();
    bodies(N, 0), bodies(N, 1), bodies(N - 1, 0), bodies(100000, 0);
    others();
}
