/* The wider language around the loops. Each directive ends with where its loop must run. */
#include <assert.h>
#include <complex.h>
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 500 };
struct range { int low, high; } span = {3, 400};
const char *names[] = {"free", "@malloc"};
static const short primes[] = {2, 3, 5, 7};
unsigned char bytes[N];
long values[N], *alias = values + 1;
double complex waves[N];
#pragma omp declare reduction(widest : struct range : omp_out.high += omp_in.high)

static int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
static void goodbye(void) { puts("goodbye"); }

__attribute__((destructor)) static void last_word(void) { puts("the end"); }

static void show(void) {
    unsigned long hash = 0;
    for (int i = 0; i < N; i++) hash = hash * 31 + values[i] + bytes[i];
    printf("%lu\n", hash);
}

int main(void) {
    static int counts[4];
    int n = N - 1, found = 0, parts[8] = {0}, *section = parts, step = 1;
    long *grown = malloc(8), *p;
    void (*release)(void *) = free;
    struct range total = {0, 0};
    double complex sum = 0;
    atexit(goodbye);
    grown = realloc(grown, N * sizeof *grown);
#pragma omp parallel for simd schedule(guided) // kernel
    for (unsigned i = span.low; i <= span.high; i++) {
        assert(i < N);
        switch (i % 4) {
        case 0: continue;
        case 1: bytes[i] = i * primes[i / 4 % 4]; break;
        default: alias[i] = i << 20;
        }
        if (i == 77) found = 1;
        waves[i] = i + 2 * I;
    }
    show();
#pragma omp parallel for linear(step : 2) schedule(runtime) // kernel
    for (p = grown; p < grown + n; p++) *p = step, step += 2;
#pragma omp parallel for reduction(+ : sum, counts) // kernel
    for (int i = 0; i < n; i++) {
        sum += waves[i], counts[i % 4] += grown[i];
        memcpy(values + i, grown + i, i % 2 * sizeof *values);
    }
    show();
#pragma omp parallel for reduction(widest : total) reduction(+ : section[:8]) // host: differs
    for (int i = 0; i < n; i++) total.high += i, section[i % 8]++;
#pragma omp parallel for // host: calls fibonacci
    for (int i = 0; i < 20; i++) values[i] = fibonacci(i);
#pragma omp parallel for if (n < 0) // host: switched off
    for (int i = 0; i < 20; i++) values[i] += 1;
#pragma omp parallel
    {
#pragma omp sections
        {
#pragma omp section
            values[30] = 1;
#pragma omp section
            values[31] = 2;
        }
#pragma omp single
        for (int i = 0; i < 9; i++) {
#pragma omp task
            values[40 + i] = i;
        }
#pragma omp for // host: region inside
        for (int i = 0; i < 10; i++) {
#pragma omp parallel for // host: nested
            for (int j = 0; j < 10; j++) values[100 + 10 * i + j] += i * j;
        }
    }
    show();
    release(grown);
    printf("%d %d %g %g %d %d %d %s\n", found, step, creal(sum), cimag(sum), counts[3], total.high,
           parts[2], names[1]);
}
