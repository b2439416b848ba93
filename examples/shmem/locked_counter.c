/* A lock makes a get and a put one step, so that no PE's increment of a counter is lost. */
#include <shmem.h>
#include <stdio.h>

enum { INCREMENTS = 1000 };

static long lock, counter;

int main(void)
{
    shmem_init();
    int me = shmem_my_pe(), pes = shmem_n_pes();

    for (int i = 0; i < INCREMENTS; i++) {
        shmem_set_lock(&lock);
        shmem_long_p(&counter, shmem_long_g(&counter, 0) + 1, 0);
        shmem_clear_lock(&lock);
    }
    shmem_barrier_all();

    int wrong = me == 0 && counter != (long)INCREMENTS * pes;
    if (me == 0)
        printf("locked_counter: %d PEs counted to %ld: %s\n", pes, counter, wrong ? "WRONG" : "correct");
    shmem_finalize();
    return wrong;
}
