/* What the OpenSHMEM programs share, on top of the MPI programs' checks and payloads. */
#ifndef SHMEM_COMMON_H
#define SHMEM_COMMON_H

#include "../common.h"

#include <dirent.h>
#include <shmem.h>
#include <shmemx.h>
#include <sys/stat.h>

/* Symmetric memory */

enum { HEAP, STATIC, PLACES, PLACE_BYTES = 4 * MIB };

typedef struct {
    const char *name;
    void *base;
} Place;

/* The first call for the heap is collective. */
static inline Place place_at(int which)
{
    static _Alignas(64) uint8_t bss[PLACE_BYTES];
    static void *heap;
    if (which == STATIC)
        return (Place){"static", bss};
    if (!heap)
        heap = shmem_align(64, PLACE_BYTES);
    CHECK(heap != NULL);
    return (Place){"heap", heap};
}

#define FOR_EACH_PLACE(place) \
    for (int place##_index = 0, place##_once; place##_once = 1, place##_index < PLACES; \
         place##_index++) \
        for (Place place = place_at(place##_index); place##_once; place##_once = 0)

static inline char *before_static_end(size_t distance)
{
    extern char _end[];
    return (char *)((uintptr_t)_end - distance);
}

/* Collective. No earlier access lands after it, and no later one before it. */
static inline void reset(void *symmetric, int byte, size_t len)
{
    shmem_barrier_all();
    memset(symmetric, byte, len);
    shmem_barrier_all();
}

/* Collective. Writes to the next PE and reads that back. */
static inline void check_reachable(void *symmetric, int len)
{
    static int round;
    Buffer out = filled(len, ++round * size + rank), in = blank(len);
    shmem_barrier_all();
    shmem_putmem(symmetric, out.data, len, next);
    shmem_barrier_all();
    CHECK_PAYLOAD(symmetric, len, round * size + prev);
    shmem_getmem(in.data, symmetric, len, next);
    CHECK_AND_RELEASE(in, round * size + rank);
    RELEASE(out);
    shmem_barrier_all();
}

/* Anonymous memory, and the pages of every memfd that the process holds open. */
static inline long long committed_bytes(void)
{
    long long total = 0, kib;
    char line[200];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (sscanf(line, "RssAnon: %lld", &kib) == 1 || sscanf(line, "RssShmem: %lld", &kib) == 1)
            total += kib * KIB;
    fclose(status);

    DIR *descriptors = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(descriptors));) {
        char target[8] = "";
        struct stat file;
        if (readlinkat(dirfd(descriptors), entry->d_name, target, 7) == 7 &&
            strcmp(target, "/memfd:") == 0 && fstat(atoi(entry->d_name), &file) == 0)
            total += file.st_blocks * 512;
    }
    closedir(descriptors);
    return total;
}

/* Contexts */

#define NO_CONTEXT ((shmem_ctx_t)NULL)

/* Calls shmem_ctx_ROUTINE, or shmem_ROUTINE if `ctx` is NO_CONTEXT. */
#define ON(ctx, routine, ...) \
    ((ctx) ? shmem_ctx_##routine(ctx, ##__VA_ARGS__) : shmem_##routine(__VA_ARGS__))

static inline shmem_ctx_t new_context(long options)
{
    shmem_ctx_t ctx;
    CHECK_EQ(shmem_ctx_create(options, &ctx), 0);
    return ctx;
}

/* Runs on each place: without a context, with the default one and with one of the program's own. */
static inline void on_each_place_and_context(void (*run)(Place, shmem_ctx_t))
{
    shmem_ctx_t own = new_context(0);
    FOR_EACH_PLACE(place) {
        run(place, NO_CONTEXT);
        run(place, SHMEM_CTX_DEFAULT);
        run(place, own);
    }
    shmem_ctx_destroy(own);
}

static inline const char *context_name(shmem_ctx_t ctx)
{
    return !ctx ? "no context" : ctx == SHMEM_CTX_DEFAULT ? "default context" : "own context";
}

/* Cases */

static inline void run_shmem_cases(const char *name, const Case *cases, int count)
{
    rank = shmem_my_pe();
    size = shmem_n_pes();
    next = (rank + 1) % size;
    prev = (rank + size - 1) % size;
    int found = 0;
    for (int i = 0; i < count; i++)
        if (strcmp(name, "all") == 0 || strcmp(name, cases[i].name) == 0) {
            STEP("%s", cases[i].name);
            cases[i].run();
            found++;
        }
    if (!found)
        FAIL("no case is named %s", name);
}

/* `main` runs the case that the first argument names, or "all", after `start`. */
#define SHMEM_CASES_AFTER(start, ...) \
    int main(int argc, char **argv) \
    { \
        static const Case cases[] = {__VA_ARGS__}; \
        CHECK(argc >= 2); \
        case_args = argv + 2; \
        start; \
        run_shmem_cases(argv[1], cases, COUNT_OF(cases)); \
        shmem_finalize(); \
        return 0; \
    }
#define SHMEM_CASES(...) SHMEM_CASES_AFTER(shmem_init(), __VA_ARGS__)

#endif
