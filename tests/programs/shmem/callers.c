/* Every way of reaching a routine gets rucx's. Open MPI's shmem_calloc would let this product wrap
 * round to 2. The arguments are two builds of `library`: one is loaded before shmem_init, one after. */
#include "common.h"

#include <dlfcn.h>
#include <pshmem.h>

typedef void *Calloc(size_t, size_t);

static Calloc *volatile in_data = shmem_calloc;
static Calloc *const in_constants[] = {shmem_calloc, pshmem_calloc};
static void *early_library;
static void (*volatile early_put)(long *, long, int);

static void *load(const char *path, int flags)
{
    void *library = dlopen(path, flags);
    if (!library)
        FAIL("%s", dlerror());
    return library;
}

static void *called(size_t count, size_t size) { return shmem_calloc(count, size); }

static void every_caller(void)
{
    volatile int first = 0;
    Calloc *const ways[] = {
        called, in_data, in_constants[first], dlsym(RTLD_DEFAULT, "shmem_calloc"),
        dlsym(early_library, "library_calloc"), dlsym(load(case_args[1], RTLD_LAZY), "library_calloc"),
        /* These pass a profiler by. */
        in_constants[first + 1], dlsym(early_library, "shmem_calloc"),
    };
    for (int way = 0; way < COUNT_OF(ways); way++) {
        STEP("way %d", way);
        CHECK(ways[way](SIZE_MAX / 2 + 2, 2) == NULL);
        void *block = ways[way](SHORT, 1);
        check_reachable(block, SHORT);
        shmem_free(block);
    }
    check_reachable(place_at(STATIC).base, SHORT);
    long *word = shmem_calloc(1, sizeof *word);
    CHECK_EQ(shmem_long_g(word, 0) + shmem_long_g(word, 0), 0);
    CHECK(early_put == shmem_long_p);
    const int *profiled = dlsym(RTLD_DEFAULT, "profiled_calls");
    if (profiled && rank == 0)
        printf("the profiler saw %d calls\n", *profiled);
}

SHMEM_CASES_AFTER((early_library = load(argv[2], RTLD_NOW), early_put = shmem_long_p, shmem_init()), CASE(every_caller))
