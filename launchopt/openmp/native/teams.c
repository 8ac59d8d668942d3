/* Stands between the program and the OpenMP runtime, at each parallel region and each loop.

   A loop that runs as a kernel is one whose schedule gives every iteration to the first thread. */
#include "support.h"

#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { HOST, TEAM, SOLO };             /* how a region runs */
enum { REFUSED, DONE, FAILED };        /* what became of a launch */
enum { FIRST, COUNT, SHARED_WORDS };   /* the words ahead of a loop's own */
enum { APART, MET, LONE };             /* a team since its last barrier, in a round of lone.py */
enum { USUAL, ALL, NONE };             /* a thread's share of a loop */

/* A region, or a loop outside any. While `ask` is 0, it stays on the host and is only timed. */
struct site { int64_t ask, calls; double seconds; };
struct loop { int64_t closed, host_runs, lone_runs; };
struct state {
    int (*enter)(int site);
    void (*leave)(int site);
    int (*launch)(int loop, int64_t *words, int threads, int agreed);
    double seconds, alarm; /* every site asks once the host has spent `alarm` seconds in them */
    char *frame, *stack_start, *stack_end;
    struct extent *arrays; /* those of a call from Python; they end with a null */
};

extern struct site lo_sites[];
extern struct loop lo_loops[];
struct state lo_state;
static int mode, current = -1;
static int alike; /* outside its loops, the threads of this region all do the same */
static double started;

int __kmpc_global_thread_num(void *);
void __kmpc_push_num_threads(void *, int, int);
void __kmpc_barrier(void *, int);
int __cxa_atexit(void (*)(void *), void *, void *);

/* glibc keeps it in a static library, which a machine without a compiler lacks. */
__attribute__((weak)) int atexit(void (*handler)(void)) {
    return __cxa_atexit((void (*)(void *))handler, 0, 0);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void begin(int site, char *frame) {
    static __thread char *start;
    static __thread size_t size;
    pthread_attr_t attributes;
    if (!start && !pthread_getattr_np(pthread_self(), &attributes)) {
        pthread_attr_getstack(&attributes, (void **)&start, &size);
        pthread_attr_destroy(&attributes);
    }
    lo_state.frame = frame, lo_state.stack_start = start, lo_state.stack_end = start + size;
    current = site;
    mode = lo_sites[site].ask || lo_state.seconds > lo_state.alarm ? lo_state.enter(site) : HOST;
    started = now();
}

void lo_leave(int site) {
    if (site != current || omp_get_level()) return;
    if (mode == HOST) {
        double seconds = now() - started;
        lo_sites[site].calls++, lo_sites[site].seconds += seconds, lo_state.seconds += seconds;
    } else {
        lo_state.leave(site);
    }
    mode = HOST, current = -1, alike = 0;
}

void lo_enter(int site, int solo) {
    if (omp_get_level() || current >= 0) return;
    begin(site, __builtin_frame_address(0));
    alike = solo;
    if (mode == SOLO) __kmpc_push_num_threads(0, __kmpc_global_thread_num(0), 1);
}

/* `site` is the loop's own, which counts if no region is around it. */
int lo_wants(int loop, int site) {
    int level = omp_get_level();
    if (!level && site >= 0 && current < 0) begin(site, 0);
    if (mode != HOST && level == (current != site) && !lo_loops[loop].closed) return 1;
    if (!omp_get_thread_num()) lo_loops[loop].host_runs++;
    return 0;
}

void lo_barrier(int *team) {
    if (*team == LONE) return; /* put off until the others have work again */
    __kmpc_barrier(0, __kmpc_global_thread_num(0));
    *team = MET;
}

void lo_rejoin(int *team) {
    if (*team == LONE) __kmpc_barrier(0, __kmpc_global_thread_num(0));
    *team = APART;
}

/* Every thread comes to the same choice. Each level of a barrier's tree takes about as long as
   8,192 lines of unoptimized IR, and the limit on steps allows for their cache misses. */
int lo_share(int loop, int *team, uint64_t steps, uint64_t lines) {
    uint64_t threads = alike && mode == HOST ? omp_get_num_threads() : 1;
    uint64_t levels = 63 - __builtin_clzll(threads);
    if (steps >= 32 * threads || steps * lines >= 8192 * levels) return lo_rejoin(team), USUAL;
    if (*team == APART) lo_barrier(team);
    *team = LONE;
    if (omp_get_thread_num()) return NONE;
    return lo_loops[loop].lone_runs++, ALL;
}

/* A read ahead of the loop, which the loop itself might never have made. */
int64_t lo_peek(const char *address, int64_t size, int64_t *missed) {
    struct object found;
    int64_t word = 0;
    int known = (address >= lo_state.stack_start && address + size <= lo_state.stack_end) ||
                lo_find(address, &found);
    for (struct extent *each = lo_state.arrays; each && each->start; each++)
        known |= address >= each->start && address + size <= each->start + each->size;
    if (known) memcpy(&word, address, size);
    *missed |= !known;
    return word;
}

int64_t lo_hash(const unsigned char *bytes, int64_t size) {
    uint64_t hash = 0, word;
    for (int64_t at = 0; at < size; at += 8) {
        word = 0, memcpy(&word, bytes + at, size - at < 8 ? size - at : 8);
        hash = (hash ^ word) * 0x9E3779B97F4A7C15u, hash ^= hash >> 29;
    }
    return hash;
}

/* Returns DONE to the first thread and -1 to the others if the loop ran as a kernel.
   The first `compared` words must be the same in every thread. */
int lo_launch(int loop, int64_t *words, int compared) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t arrival = PTHREAD_COND_INITIALIZER, finish = PTHREAD_COND_INITIALIZER;
    static int64_t *seen, round;
    static int arrived, agreed, outcome;
    int threads = omp_get_num_threads(), first = !omp_get_thread_num(), result;
    if (threads == 1) {
        result = lo_state.launch(loop, words, 1, 1);
    } else { /* the others sleep, since a CPU driver needs their cores */
        pthread_mutex_lock(&lock);
        if (!arrived++) seen = words, agreed = 1;
        agreed &= !memcmp(seen, words, compared * sizeof *words);
        if (first) {
            while (arrived < threads) pthread_cond_wait(&arrival, &lock);
            outcome = lo_state.launch(loop, words, threads, agreed);
            arrived = 0, round++;
            pthread_cond_broadcast(&finish);
        } else {
            pthread_cond_signal(&arrival);
            for (int64_t mine = round; mine == round;) pthread_cond_wait(&finish, &lock);
        }
        result = outcome;
        pthread_mutex_unlock(&lock);
    }
    if (result == REFUSED && first) lo_loops[loop].host_runs++;
    return result == REFUSED || first ? result : -1;
}

/* The host repeats an iteration that called exit or abort on the device, to print its message. */
void lo_survived(int outcome) {
    if (outcome != FAILED) return;
    fputs("launchopt: a loop ended the program on the device; --place host shows why\n", stderr);
    exit(EXIT_FAILURE);
}
