/* A round of random puts, gets and atomics. Each PE has a share of every PE's memory to itself, and
 * keeps a model of it. */
#ifndef SOAK_ACCESSES_H
#define SOAK_ACCESSES_H

#include "dice.h"

enum { ACCESSES = 100, MOST_PES = 8, SHARE_BITS = 18, SHARE = (1 << SHARE_BITS) + 8 };

typedef struct {
    uint8_t bytes[SHARE];
    long counter;
} Share;

typedef struct {
    Share shares[MOST_PES];
    /* All PEs add to these: with atomics, and under the lock. */
    int tally;
    long lock, guarded;
} Memory;

static Share models[PLACES][MOST_PES];

static inline void access_share(Dice *dice, Share *share, Share *model, int pe)
{
    int len = some_length(dice, SHARE_BITS), at = below(dice, SHARE - len);
    Buffer local = filled(len, dice->seed + dice->thrown);
    int action = below(dice, 7), words = len / 16;
    switch (action) {
    case 0:
    case 1:
        (action ? shmem_putmem_nbi : shmem_putmem)(share->bytes + at, local.data, len, pe);
        memcpy(model->bytes + at, local.data, len);
        break;
    case 2:
        shmem_iput64(share->bytes + at / 8 * 8, local.data, 2, 1, words, pe);
        for (int word = 0; word < words; word++)
            memcpy(model->bytes + at / 8 * 8 + 16 * word, local.data + 8 * word, 8);
        break;
    case 3:
    case 4:
        (action == 3 ? shmem_getmem_nbi : shmem_getmem)(local.data, share->bytes + at, len, pe);
        shmem_quiet();
        CHECK_EQ(memcmp(local.data, model->bytes + at, len), 0);
        break;
    case 5:
        shmem_long_atomic_add(&share->counter, len, pe);
        model->counter += len;
        break;
    default:
        CHECK_EQ(shmem_long_atomic_fetch_inc(&share->counter, pe), model->counter++);
    }
    shmem_quiet();
    RELEASE(local);
}

/* Collective. */
static inline void access_memory(Dice dice, int round)
{
    _Static_assert(sizeof(Memory) <= PLACE_BYTES, "a place holds all shares");
    CHECK(size <= MOST_PES);
    FOR_EACH_PLACE(place) {
        Memory *memory = place.base, *heap = place_at(HEAP).base;
        int owner = round % size;
        reset(&memory->tally, 0, sizeof memory->tally);
        reset(&memory->guarded, 0, sizeof memory->guarded);
        for (int access = 0; access < ACCESSES; access++) {
            STEP("round %d, %s, access %d", round, place.name, access);
            int pe = below(&dice, size);
            access_share(&dice, &memory->shares[rank], &models[place_index][pe], pe);
            shmem_int_atomic_inc(&memory->tally, owner);
        }
        shmem_set_lock(&heap->lock);
        shmem_long_p(&memory->guarded, shmem_long_g(&memory->guarded, owner) + 1, owner);
        shmem_clear_lock(&heap->lock);
        shmem_barrier_all();
        CHECK_EQ(memory->tally, rank == owner ? size * ACCESSES : 0);
        CHECK_EQ(memory->guarded, rank == owner ? size : 0);
    }
}

#endif
