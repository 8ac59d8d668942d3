/* Each sample takes a size and a number of steps, prints its result, and times itself on stderr. */
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

static int argument(int argc, char **argv, int index, int usual) {
    return argc > index ? atoi(argv[index]) : usual;
}

/* A number in [0, 1) that depends only on `seed`, so that loops can draw them in any order. */
static double noise(unsigned long seed) {
    seed = (seed + 1) * 0x9E3779B97F4A7C15ul;
    seed = (seed ^ seed >> 31) * 0xD6E8FEB86659FD93ul;
    return (seed >> 11) * 0x1p-53;
}

static int finish(double result, double started) {
    printf("%.6g\n", result); /* few digits, since a reduction may add in any order */
    fprintf(stderr, "seconds: %f\n", omp_get_wtime() - started);
    return 0;
}
