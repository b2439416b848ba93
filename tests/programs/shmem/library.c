/* A library that calls OpenSHMEM; or a profiler; or a whole program, for one that links no Open MPI. */
#include <pshmem.h>

#ifdef PROFILER
int profiled_calls;

void *shmem_calloc(size_t count, size_t size)
{
    profiled_calls++;
    return pshmem_calloc(count, size);
}

long shmem_long_g(const long *address, int pe)
{
    profiled_calls += 100; /* Apart from the others in the sum. */
    return pshmem_long_g(address, pe);
}
#else
void *library_calloc(size_t count, size_t size) { return shmem_calloc(count, size); }

int library_main(void)
{
    shmem_init();
    int is_wrong = shmem_malloc(0) != NULL;
    shmem_finalize();
    return is_wrong;
}
#endif
