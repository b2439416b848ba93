/* Seeded choices. */
#ifndef DICE_H
#define DICE_H

#include "../common.h"

/* All members of a communicator throw `common_dice` alike. */
__attribute__((unused)) static uint64_t common_dice, own_dice;

static inline uint64_t mix(uint64_t seed, uint64_t more)
{
    uint64_t bits = seed + (more + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static inline int below(uint64_t *dice, int bound)
{
    return mix((*dice)++, 0) % bound;
}

static inline void shuffle(uint64_t *dice, int *order, int count)
{
    for (int i = 0; i < count; i++) {
        int other = below(dice, i + 1);
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}

#endif
