/* Tells Python when the host touches memory of which a device has a copy. */
#include "support.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

int (*lo_on_fault)(void *address, int whole);
static struct sigaction earlier;

int lo_find(const char *address, struct object *found) {
    if (lo_find_allocation(address, found)) return 1;
    for (struct object *each = lo_globals; each->exact.start; each++) {
        struct extent span = each->pages.size ? each->pages : each->exact;
        if ((uint64_t)(address - span.start) < (uint64_t)span.size) return *found = *each, 1;
    }
    return 0;
}

static int bring_back(void *address, int whole) {
    int saved = errno, ours = lo_on_fault(address, whole);
    errno = saved;
    return ours;
}

/* The fault comes from the program's own code, so it is safe to run Python here. */
static void on_signal(int number, siginfo_t *info, void *context) {
    if (info->si_code == SEGV_ACCERR && bring_back(info->si_addr, 0)) return;
    if (earlier.sa_flags & SA_SIGINFO) return earlier.sa_sigaction(number, info, context);
    sigaction(SIGSEGV, &earlier, 0);
    raise(SIGSEGV);
}

void lo_watch(void) {
    struct sigaction ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_NODEFER}, now;
    sigaction(SIGSEGV, &ours, &now);
    if (now.sa_sigaction != on_signal) earlier = now;
}

/* A system call fails on a protected page, and raises no signal. */
void lo_touch(void *address) {
    struct object found;
    if (lo_on_fault && lo_find(address, &found) && found.pages.size) bring_back(address, 1);
}

int lo_protect(void *start, size_t size, int access) { return mprotect(start, size, access); }

/* Pages are filled elsewhere and then moved in, so that no thread sees them half written. */
void *lo_new_pages(size_t size) {
    void *start = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    return start == MAP_FAILED ? 0 : start;
}

int lo_move_pages(void *from, size_t size, void *to) {
    return mprotect(from, size, PROT_READ) ||
           mremap(from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to) == MAP_FAILED;
}
