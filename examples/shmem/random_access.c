/* Random-access updates: every PE adds to random words of a table that is spread over all the PEs. */
#include <shmem.h>
#include <stdint.h>
#include <stdio.h>

enum { WORDS = 1 << 16, UPDATES = 100000 };

static int wrong;

/* A PE's updates follow from its number, so any other PE can replay them. */
static uint32_t next(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return *state >> 32;
}

int main(void)
{
    shmem_init();
    int me = shmem_my_pe(), pes = shmem_n_pes();
    long *table = shmem_calloc(WORDS, sizeof *table);
    if (!table)
        shmem_global_exit(1);

    uint64_t state = me;
    for (int i = 0; i < UPDATES; i++) {
        uint32_t random = next(&state);
        shmem_long_atomic_add(&table[random % WORDS], i + 1, random / WORDS % pes);
    }
    shmem_barrier_all();

    /* Undoing every update that was aimed here must leave zeros. */
    for (int pe = 0; pe < pes; pe++) {
        state = pe;
        for (int i = 0; i < UPDATES; i++) {
            uint32_t random = next(&state);
            if ((int)(random / WORDS % pes) == me)
                table[random % WORDS] -= i + 1;
        }
    }
    int bad = 0;
    for (int w = 0; w < WORDS; w++)
        bad |= table[w] != 0;
    shmem_int_atomic_add(&wrong, bad, 0);
    shmem_barrier_all();
    if (me == 0)
        printf("random_access: %d PEs made %d updates each: %s\n", pes, UPDATES, wrong ? "WRONG" : "correct");
    shmem_free(table);
    shmem_finalize();
    return wrong != 0;
}
