/* Datatypes of 32-bit words, and operations on them. */
#ifndef LAYOUTS_H
#define LAYOUTS_H

#include "dice.h"

typedef uint32_t Word;
#define WORD MPI_UINT32_T

typedef enum { PLAIN, CONTIGUOUS, VECTOR, INDEXED, RESIZED, SHAPES } Shape;

typedef struct {
    Shape shape;
    /* In words. */
    int width, extent;
    MPI_Datatype type;
} Layout;

static const Layout PLAIN_WORDS = {PLAIN, 1, 1, WORD};

/* Its width divides `grain`. */
static Layout any_layout(int grain)
{
    int widths[] = {1, 2, 3, grain, grain}, width = widths[below(&own_dice, COUNT_OF(widths))];
    width = grain % width == 0 ? width : 1;
    Layout layout = {below(&own_dice, SHAPES), width, width, MPI_DATATYPE_NULL};
    MPI_Datatype row;
    if (layout.shape == CONTIGUOUS) {
        MPI_Type_contiguous(width, WORD, &layout.type);
    } else if (layout.shape == VECTOR) {
        MPI_Type_vector(width, 1, 2, WORD, &layout.type);
        layout.extent = 2 * width - 1;
    } else if (layout.shape == INDEXED && width > 1) {
        /* The second half lies first, and the lower bound is not 0. */
        int half = width / 2;
        MPI_Type_indexed(2, (int[]){width - half, half}, (int[]){half + 2, 1}, WORD, &layout.type);
        layout.extent = width + 1;
    } else if (layout.shape == RESIZED) {
        layout.extent = width + 1;
        MPI_Type_contiguous(width, WORD, &row);
        MPI_Type_create_resized(row, 0, layout.extent * sizeof(Word), &layout.type);
        MPI_Type_free(&row);
    } else {
        return PLAIN_WORDS;
    }
    MPI_Type_commit(&layout.type);
    return layout;
}

/* Where a word of the packed stream lies. */
static inline int place_of(const Layout *layout, int index)
{
    if (layout->shape <= CONTIGUOUS)
        return index;
    int start = index / layout->width * layout->extent, word = index % layout->width;
    int half = layout->width / 2, rest = layout->width - half;
    if (layout->shape == INDEXED)
        return start + (word < rest ? half + 2 + word : 1 + word - rest);
    return start + (layout->shape == VECTOR ? 2 * word : word);
}

/* The first two are MPI's, which take only plain words. */
typedef enum { SUM, XOR, OWN_SUM, COMPOSITION, OPERATIONS } Operation;

static inline Word combine(Operation operation, Word left, Word right)
{
    if (operation != COMPOSITION)
        return operation == XOR ? left ^ right : left + right;
    /* A word stands for the map x -> high * x + low, modulo 2^16. Such maps do not commute. */
    Word factor = right >> 16 | 1;
    return (left >> 16 | 1) * factor << 16 | ((factor * left + right) & 0xffff);
}

/* The layouts of the latest reductions. Their handles may have been freed, and used again. */
static Layout reduced[16];
static unsigned reductions;

static void apply(Operation operation, const Word *from, Word *into, int count, MPI_Datatype type)
{
    const Layout *layout = NULL;
    for (unsigned age = COUNT_OF(reduced); age > 0; age--)
        if (reduced[(reductions - age) % COUNT_OF(reduced)].type == type)
            layout = &reduced[(reductions - age) % COUNT_OF(reduced)];
    CHECK(layout != NULL);
    for (int i = 0; i < count * layout->width; i++) {
        int place = place_of(layout, i);
        into[place] = combine(operation, from[place], into[place]);
    }
}

static void add(void *from, void *into, int *count, MPI_Datatype *type)
{
    apply(OWN_SUM, from, into, *count, *type);
}

static void compose(void *from, void *into, int *count, MPI_Datatype *type)
{
    apply(COMPOSITION, from, into, *count, *type);
}

static MPI_Op make_op(Operation operation, Layout layout)
{
    MPI_Op op = operation == SUM ? MPI_SUM : MPI_BXOR;
    if (operation >= OWN_SUM) {
        MPI_Op_create(operation == OWN_SUM ? add : compose, operation == OWN_SUM, &op);
        reduced[reductions++ % COUNT_OF(reduced)] = layout;
    }
    return op;
}

#endif
