/* Seeded choices. Ranks that start from the same seed make the same plan without talking. */
#ifndef SOAK_DICE_H
#define SOAK_DICE_H

#include "../common.h"

typedef struct {
    uint64_t seed, thrown;
} Dice;

static inline int below(Dice *dice, int limit)
{
    uint64_t word = payload_word(dice->thrown++, dice->seed) * 0xd6e8feb86659fd93;
    return (word >> 32) % limit;
}

static inline Dice dice_for(uint64_t seed, int round, int player)
{
    return (Dice){payload_word(round * 64 + player, seed), 0};
}

/* Each power of two is as likely as the next, and the lengths around one are likelier still. */
static inline int some_length(Dice *dice, int bits)
{
    int power = 1 << below(dice, bits + 1);
    return below(dice, 2) ? below(dice, power) : power - 1 + below(dice, 3);
}

#endif
