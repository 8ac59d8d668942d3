/* What the support code shares with itself, and with native.py. */
#define _GNU_SOURCE
#include <stddef.h>
#include <stdint.h>

#define PAGE 4096

struct extent { char *start; int64_t size; };
/* The allocation or variable around an address, and the whole pages that may be protected for it. */
struct object { struct extent exact, pages; };

extern struct object lo_globals[]; /* written by hooks.py; it ends with a null */
extern struct extent lo_heap;      /* its size is that of the part in use */
extern int (*lo_on_fault)(void *address, int whole);

int lo_find_allocation(const char *address, struct object *found);
int lo_find(const char *address, struct object *found);
