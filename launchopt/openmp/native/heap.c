/* The program's heap. It is one range, so that a device can follow pointers in a copy of it, and
   it shares no page with anything else, so that pages can be protected.

   A run of pages holds cells of one size for good, so an address always names the same cell. */
#include "support.h"

#include <errno.h>
#include <malloc.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define RESERVED (1l << 38)
#define UNIT (1l << 16) /* runs are multiples of this */
#define SLAB (4 * UNIT)
#define AHEAD 256 /* bytes before a slab's first cell */
#define SITES 32
#define CLASSES 352
#define KEPT (32l << 20) /* larger cells give their memory back when freed */
#define LARGE (4l << 20) /* arrays from this size on ask for huge pages, as numpy's do */

struct run { char *start; int64_t size, cell; int32_t skip, pool; struct run *next; };
struct pool { void *freed; char *next, *end; struct run *runs; };

struct extent lo_heap;
static struct run *runs; /* for each unit; those after a run's first are copies */
/* Each call of malloc has its own slabs: the host reads tables of rows while a device has the rows. */
static const void *sites[SITES];
static struct pool pools[SITES * CLASSES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *reserve(size_t size) {
    void *start = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start == MAP_FAILED ? 0 : start;
}

static void advise(struct extent pages) {
    if (pages.size >= LARGE) madvise(pages.start, pages.size, MADV_HUGEPAGE);
}

__attribute__((constructor(101))) static void open_heap(void) {
    for (struct object *each = lo_globals; each->exact.start; each++) advise(each->pages);
    runs = reserve(RESERVED / UNIT * sizeof *runs);
    lo_heap.start = runs ? reserve(RESERVED) : 0; /* under `ulimit -v`, libc's heap serves */
}

static struct run *run_of(const void *address) {
    uint64_t offset = (uintptr_t)address - (uintptr_t)lo_heap.start;
    return offset < (uint64_t)lo_heap.size ? &runs[offset / UNIT] : 0;
}

static struct run *new_run(int64_t size, int64_t cell, int skip, int pool) {
    static int count;
    size = (size + UNIT - 1) / UNIT * UNIT;
    if (lo_heap.size + size > RESERVED) return 0;
    struct run *first = &runs[lo_heap.size / UNIT];
    /* Arrays that start at the same place in a page compete for the same cache sets. And a pointer
       to just before an array, for counting from 1, must still lie in its run. */
    struct run run = {lo_heap.start + lo_heap.size, size, cell, skip * (1 + count++ * 7 % 15), pool, 0};
    for (int64_t unit = 0; unit < size / UNIT; unit++) first[unit] = run;
    lo_heap.size += size;
    advise((struct extent){run.start, size});
    return first;
}

static void *allocate(size_t size, const void *site, int zeroed) {
    /* Small blocks of a team's threads would queue for the lock, and no kernel shares them. */
    if (!lo_heap.start || size > RESERVED / 4 || (size < 256 && omp_in_parallel()))
        return zeroed ? calloc(1, size) : malloc(size);
    size_t last = size ? size - 1 : 0;
    /* Each power of two has four sizes. Small ones have 32, as gaps between rows cost bandwidth. */
    int shift = last < 1024 ? 4 : (last < UNIT ? 58 : 61) - __builtin_clzl(last);
    int64_t cell = ((last >> shift) + 1) << shift;
    int index = (last < UNIT ? 32 * (shift - 4) : 200 + 4 * shift) + (last >> shift);
    int place = 0, used = 0;
    char *found = 0;
    pthread_mutex_lock(&lock);
    if (cell <= UNIT) {
        while (place < SITES - 1 && sites[place] && sites[place] != site) place++;
        sites[place] = site;
    }
    struct pool *pool = &pools[index += place * CLASSES];
    struct run *run = pool->runs;
    if (run) {
        pool->runs = run->next;
        found = run->start + run->skip, used = 1;
    } else if (cell > UNIT) {
        if ((run = new_run(cell + PAGE, cell, 256, index))) found = run->start + run->skip;
    } else if ((found = pool->freed)) {
        pool->freed = *(void **)found;
        used = zeroed = 1; /* stale words would look like pointers in a table of rows */
    } else {
        if (pool->end - pool->next < cell && (run = new_run(SLAB, cell, 0, index)))
            pool->next = run->start + AHEAD, pool->end = run->start + SLAB;
        if (pool->end - pool->next >= cell) found = pool->next, pool->next += cell;
    }
    pthread_mutex_unlock(&lock);
    if (!found) errno = ENOMEM;
    return used && zeroed ? memset(found, 0, cell) : found;
}

int lo_find_allocation(const char *address, struct object *found) {
    struct run *run = run_of(address);
    if (!run) return 0;
    int64_t before = run->skip, inside = address - run->start - AHEAD;
    if (run->cell <= UNIT) before = AHEAD + (inside < 0 ? 0 : inside / run->cell * run->cell);
    if (before + run->cell > run->size) return 0;
    *found = (struct object){{run->start + before, run->cell}, {run->start, run->size}};
    return 1;
}

/* For each address: the start and size of its allocation and of that one's pages, or zeros. */
void lo_find_allocations(char **addresses, int64_t count, struct object *found) {
    for (int64_t i = 0; i < count; i++)
        if (!lo_find_allocation(addresses[i], &found[i])) found[i] = (struct object){0};
}

void *lo_malloc(size_t size) { return allocate(size, __builtin_return_address(0), 0); }

void *lo_calloc(size_t count, size_t size) {
    if (__builtin_mul_overflow(count, size, &size)) return errno = ENOMEM, (void *)0;
    return allocate(size, __builtin_return_address(0), 1);
}

void *lo_aligned_alloc(size_t align, size_t size) {
    if (align > 256 || align & (align - 1) || size > RESERVED / 4) return aligned_alloc(align, size);
    /* A multiple of 256 bytes gets a cell that is one too. */
    return allocate(size ? (size + 255) / 256 * 256 : 256, __builtin_return_address(0), 0);
}

int lo_posix_memalign(void **found, size_t align, size_t size) {
    if (align < sizeof(void *) || align & (align - 1)) return EINVAL;
    return (*found = lo_aligned_alloc(align, size)) ? 0 : ENOMEM;
}

void lo_free(void *address) {
    struct run *run = run_of(address);
    if (!run) return free(address);
    struct pool *pool = &pools[run->pool];
    if (run->cell > KEPT) madvise(run->start, run->size, MADV_DONTNEED);
    pthread_mutex_lock(&lock);
    if (run->cell > UNIT) {
        run = run_of(run->start);
        run->next = pool->runs, pool->runs = run;
    } else {
        *(void **)address = pool->freed, pool->freed = address;
    }
    pthread_mutex_unlock(&lock);
}

size_t lo_malloc_usable_size(void *address) {
    return run_of(address) ? run_of(address)->cell : malloc_usable_size(address);
}

void *lo_realloc(void *old, size_t size) {
    struct run *run = run_of(old);
    if (old && !run) return realloc(old, size);
    if (old && !size) return lo_free(old), (void *)0;
    if (old && size <= (size_t)run->cell) return old;
    void *moved = allocate(size, __builtin_return_address(0), 0);
    if (moved && old) memcpy(moved, old, run->cell), lo_free(old);
    return moved;
}

void *lo_reallocarray(void *old, size_t count, size_t size) {
    if (__builtin_mul_overflow(count, size, &size)) return errno = ENOMEM, (void *)0;
    return lo_realloc(old, size);
}

/* libc would resize the caller's buffer with its own realloc. */
ssize_t lo_getdelim(char **line, size_t *size, int end, FILE *file) {
    if (!run_of(*line)) return getdelim(line, size, end, file);
    char *read = 0, *grown = *line;
    size_t room = 0;
    ssize_t length = getdelim(&read, &room, end, file);
    if (length >= 0 && (size_t)length >= *size && (grown = lo_realloc(*line, room))) *size = room;
    if (length >= 0 && grown) *line = memcpy(grown, read, length + 1);
    free(read);
    return grown ? length : -1;
}

ssize_t lo_getline(char **line, size_t *size, FILE *file) { return lo_getdelim(line, size, '\n', file); }
