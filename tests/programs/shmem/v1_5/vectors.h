/* The twelve waits and tests on arrays. */
#include "common.h"

#include <sched.h>

enum { ALL, ANY, SOME, QUANTITIES, WORDS = 6 };

typedef struct {
    int quantity;
    bool waits, is_vector;
    void *words;
    size_t count;
    const int *status;
    int comparison;
    void *values;
    size_t indices[WORDS];
} Query;

typedef struct {
    const char *name;
    size_t width;
    bool is_signed;
    /* A wait for all gives 1. */
    size_t (*ask)(Query *query);
} Watcher;

#define ASK_WITH(name, suffix, value) \
    switch (q->quantity + QUANTITIES * q->waits) { \
    case ALL: return shmem_##name##_test_all##suffix(ARRAY, CONDITION, value); \
    case ANY: return shmem_##name##_test_any##suffix(ARRAY, CONDITION, value); \
    case SOME: return shmem_##name##_test_some##suffix(ARRAY, q->indices, CONDITION, value); \
    case QUANTITIES + ALL: return shmem_##name##_wait_until_all##suffix(ARRAY, CONDITION, value), 1; \
    case QUANTITIES + ANY: return shmem_##name##_wait_until_any##suffix(ARRAY, CONDITION, value); \
    default: return shmem_##name##_wait_until_some##suffix(ARRAY, q->indices, CONDITION, value); \
    }
#define ARRAY q->words, q->count
#define CONDITION q->status, q->comparison
#define ASK(name, type) \
    static size_t ask_##name(Query *q) \
    { \
        if (q->is_vector) \
            ASK_WITH(name, _vector, q->values) \
        ASK_WITH(name, , *(type *)q->values) \
    }
#define WATCHER(name, type) {#name, sizeof(type), (type)-1 < 1, ask_##name},

WAITED_TYPES(ASK)
static const Watcher watchers[] = {WAITED_TYPES(WATCHER)};

/* The levels 0 to 3 rise across the point where a comparison of the other sign would turn round. They
 * differ only in their top bits, so one of the wrong width shows too. */
static void store_level(const Watcher *type, void *array, int index, int level)
{
    uint64_t bits = (uint64_t)(level - 2 * type->is_signed) << (8 * type->width - 2);
    memcpy((uint8_t *)array + index * type->width, &bits, type->width);
}

static bool compares(int a, int comparison, int b)
{
    switch (comparison) {
    case SHMEM_CMP_EQ: return a == b;
    case SHMEM_CMP_NE: return a != b;
    case SHMEM_CMP_GT: return a > b;
    case SHMEM_CMP_GE: return a >= b;
    case SHMEM_CMP_LT: return a < b;
    default: return a <= b;
    }
}

/* `watched` and `met` have a bit for each word. Leaves out a wait that would never end. */
static void check_answer(const Watcher *type, Query *query, unsigned watched, unsigned met)
{
    if (query->waits && watched && (query->quantity == ALL ? met != watched : !met))
        return;
    size_t answer = type->ask(query);
    if (query->quantity == ALL) {
        CHECK_EQ(answer, met == watched);
    } else if (query->quantity == ANY) {
        CHECK(met ? answer < WORDS && met >> answer & 1 : answer == SIZE_MAX);
    } else {
        CHECK_EQ(answer, __builtin_popcount(met));
        for (size_t i = 0; i < answer; i++)
            met ^= 1u << query->indices[i];
        CHECK_EQ(met, 0);
    }
}

static void check_vectors(const Watcher *type, void *words, Query query)
{
    const int levels[WORDS] = {0, 1, 2, 3, 1, 2}, operands[WORDS] = {1, 2, 2, 0, 1, 3};
    const unsigned masks[] = {0x3f, 0, 0x0c, 0x03, 0x12, 0x21, 0x08};
    uint64_t values[WORDS];
    int status[WORDS];
    for (int i = 0; i < WORDS; i++) {
        store_level(type, words, i, levels[i]);
        store_level(type, values, i, operands[i]);
    }
    for (query.comparison = 0; query.comparison < 6; query.comparison++)
        for (int m = 0; m < COUNT_OF(masks); m++) {
            unsigned met = 0;
            for (int i = 0; i < WORDS; i++) {
                status[i] = masks[m] >> i & 1 ? 0 : 1 + i;
                met |= compares(levels[i], query.comparison, operands[query.is_vector ? i : 0]) << i;
            }
            query.words = words, query.count = WORDS, query.values = values;
            query.status = m ? status : NULL;
            check_answer(type, &query, masks[m], met & masks[m]);
        }
    query.comparison = SHMEM_CMP_NE, query.words = NULL, query.count = 0;
    check_answer(type, &query, 0, 0);
}

static Query query_of_form(int form)
{
    return (Query){.quantity = form % QUANTITIES, .is_vector = form / 3 % 2, .waits = form / 6};
}

static void vectors_of_every_type(void)
{
    shmem_barrier_all();
    FOR_EACH_PLACE(place)
        for (int i = 0; i < COUNT_OF(watchers); i++)
            for (int form = 0; form < 12; form++) {
                STEP("%s, %s, form %d", place.name, watchers[i].name, form);
                check_vectors(&watchers[i], place.base, query_of_form(form));
            }
}

/* Puts go round the ring from PE 0, so that every PE waits, or polls, before they arrive. The first
 * word meets its condition all along but is left out, and the last one never does. */
static void vector_waits_block(void)
{
    FOR_EACH_PLACE(place)
        for (int form = 0; form < 12; form++) {
            const Watcher *type = &watchers[(form + 2 * place_index) % COUNT_OF(watchers)];
            STEP("%s, %s, form %d", place.name, type->name, form);
            Query query = query_of_form(form);
            uint64_t values[WORDS];
            uint8_t *words = place.base;
            shmem_barrier_all();
            for (int i = 0; i < WORDS; i++) {
                store_level(type, words, i, i == 0 ? 2 : 1);
                store_level(type, values, i, 2);
            }
            shmem_barrier_all();
            query.words = words, query.count = WORDS, query.values = values;
            query.status = (int[WORDS]){1, [WORDS - 1] = query.quantity == ALL};
            query.comparison = SHMEM_CMP_GE;
            int last = query.quantity == ALL ? 1 : WORDS - 2;
            for (int turn = 0; turn < 2; turn++)
                if (turn == (rank != 0)) {
                    for (int i = WORDS - 2; i >= last; i--, usleep(100))
                        shmem_putmem(words + i * type->width, values, type->width, next);
                } else {
                    size_t answer, none = query.quantity == ANY ? SIZE_MAX : 0;
                    while ((answer = type->ask(&query)) == none && !query.waits)
                        sched_yield();
                    CHECK_EQ(answer, query.quantity == ANY ? last : 1);
                    CHECK(query.quantity != SOME || query.indices[0] == (size_t)last);
                    CHECK(memcmp(words + last * type->width, values, type->width) == 0);
                }
        }
}

/* Calls on another array come in between, as a rotation that all calls share would not survive. */
static void any_returns_every_index(void)
{
    static int words[2][WORDS];
    unsigned seen = 0;
    for (int call = 0; call < 1000; call++) {
        seen |= 1u << shmem_int_wait_until_any(words[0], WORDS, NULL, SHMEM_CMP_EQ, 0);
        seen |= 1u << WORDS << shmem_int_test_any(words[1], WORDS, NULL, SHMEM_CMP_EQ, 0);
    }
    CHECK_EQ(seen, (1u << 2 * WORDS) - 1);
}
