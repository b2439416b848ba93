/* A library that calls OpenSHMEM; or a profiler; or a whole program, for one that links no Open MPI. */
#include <pshmem.h>

#ifdef PROFILER
int profiled_calls;

void *shmem_calloc(size_t count, size_t size)
{
    profiled_calls++;
    return pshmem_calloc(count, size);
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
