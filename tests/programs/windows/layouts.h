/* Random datatypes over an array of elements, each with the places that it names. */
#ifndef LAYOUTS_H
#define LAYOUTS_H

#include "elements.h"

/* The number of elements is the product of these, so that types of any depth can be made for it. */
enum { FACTORS = 3 };

typedef struct {
    MPI_Datatype type;
    int count;
    bool is_derived;
    /* Where each element of the stream lies, in elements from the buffer's address. */
    int *places, elements;
    /* All places lie in the `span` elements from `lowest`, which may be negative. */
    int lowest, span;
    /* The type's, in elements. It is never less than the span of one item. */
    int extent;
} Layout;

typedef enum {
    CONTIGUOUS, VECTOR, BACKWARDS, HVECTOR, SUBARRAY, RESIZED, INDEXED, SHUFFLED, STRUCT, SHAPES
} Shape;

/* Shapes from INDEXED on list their blocks. */
enum { MOST_BLOCKS = 1500 };

static void set_type(Layout *layout, MPI_Datatype type)
{
    if (layout->is_derived)
        MPI_Type_free(&layout->type);
    layout->type = type;
    layout->is_derived = true;
}

/* Lays copies of the places so far at these positions, which count in extents. */
static void repeat_places(Layout *layout, int copies, const int *positions, int first, int stride)
{
    for (int copy = copies - 1; copy >= 0; copy--) {
        int shift = (positions ? positions[copy] : first + copy * stride) * layout->extent;
        for (int i = 0; i < layout->elements; i++)
            layout->places[copy * layout->elements + i] = layout->places[i] + shift;
    }
    layout->elements *= copies;
}

/* Returns the new type's extent, in old ones. */
static int make_listed_type(uint64_t *dice, Layout *layout, Shape shape, int copies, MPI_Aint bytes,
                            MPI_Datatype *type)
{
    int positions[copies], lengths[copies], starts[copies], blocks = 0, end = 0;
    if (shape == SHUFFLED) {
        memset(positions, 0, sizeof positions);
        shuffle(dice, positions, copies);
        MPI_Type_create_indexed_block(copies, 1, positions, layout->type, type);
        repeat_places(layout, copies, positions, 0, 0);
        return copies;
    }
    int first = below(dice, 5) - 2;
    for (int copy = 0; copy < copies; copy++) {
        if (copy == 0 || below(dice, 3) == 0) {
            end += copy > 0;
            starts[blocks] = first + end;
            lengths[blocks++] = 0;
        }
        lengths[blocks - 1]++;
        positions[copy] = first + end++;
    }
    if (shape == INDEXED) {
        MPI_Type_indexed(blocks, lengths, starts, layout->type, type);
    } else {
        MPI_Aint offsets[blocks];
        MPI_Datatype types[blocks];
        for (int block = 0; block < blocks; block++) {
            offsets[block] = starts[block] * bytes;
            types[block] = layout->type;
        }
        MPI_Type_create_struct(blocks, lengths, offsets, types, type);
    }
    repeat_places(layout, copies, positions, 0, 0);
    return end;
}

/* Makes the type one of so many copies of itself, whose extent grows at most threefold by gaps. */
static void nest(uint64_t *dice, Layout *layout, const Element *element, Shape shape, int copies)
{
    MPI_Aint bytes = (MPI_Aint)layout->extent * element->extent;
    MPI_Datatype type, row;
    int first = 0, stride = 1, extents = copies;
    switch (shape) {
    case CONTIGUOUS:
        MPI_Type_contiguous(copies, layout->type, &type);
        break;
    case VECTOR:
    case BACKWARDS:
    case HVECTOR:
        stride = shape == BACKWARDS ? -2 : 2 + below(dice, 2);
        if (shape == HVECTOR)
            MPI_Type_create_hvector(copies, 1, stride * bytes, layout->type, &type);
        else
            MPI_Type_vector(copies, 1, stride, layout->type, &type);
        extents = (copies - 1) * abs(stride) + 1;
        break;
    case SUBARRAY:
        first = below(dice, 3);
        extents += 2;
        MPI_Type_create_subarray(1, &extents, &copies, &first, MPI_ORDER_C, layout->type, &type);
        break;
    case RESIZED:
        extents++;
        MPI_Type_contiguous(copies, layout->type, &row);
        MPI_Type_create_resized(row, -below(dice, 2) * bytes, extents * bytes, &type);
        MPI_Type_free(&row);
        break;
    default:
        extents = make_listed_type(dice, layout, shape, copies, bytes, &type);
    }
    if (shape < INDEXED)
        repeat_places(layout, copies, NULL, first, stride);
    layout->extent *= extents;
    set_type(layout, type);
}

/* It spans at most `room` elements, which must be enough for them without gaps. */
static Layout any_layout(uint64_t *dice, const Element *element, const int *factors, int room, bool is_plain)
{
    int total = factors[0] * factors[1] * factors[2], order[FACTORS] = {0};
    Layout layout = {.type = element->handle, .count = total, .elements = 1, .extent = 1};
    layout.places = calloc(total + 1, sizeof(int));
    shuffle(dice, order, FACTORS);
    for (int level = 0, depth = is_plain ? 0 : below(dice, FACTORS + 1); level < depth; level++) {
        int copies = factors[order[level]];
        if (copies == 0)
            break;
        Shape shape = below(dice, copies <= MOST_BLOCKS ? SHAPES : INDEXED);
        bool has_room = 3L * layout.extent * layout.count <= room;
        nest(dice, &layout, element, has_room ? shape : CONTIGUOUS, copies);
        layout.count /= copies;
    }
    repeat_places(&layout, layout.count, NULL, 0, 1);
    if (total > 0) {
        int highest = layout.lowest = layout.places[0];
        for (int i = 1; i < total; i++) {
            layout.lowest = layout.places[i] < layout.lowest ? layout.places[i] : layout.lowest;
            highest = layout.places[i] > highest ? layout.places[i] : highest;
        }
        layout.span = highest - layout.lowest + 1;
    }
    CHECK(layout.span <= room);
    return layout;
}

/* Moves the type by the bytes that a displacement cannot express. The places stay as they are. */
static void shift_type(Layout *layout, MPI_Aint bytes)
{
    MPI_Datatype type;
    MPI_Type_create_hindexed(1, &layout->count, &bytes, layout->type, &type);
    set_type(layout, type);
    layout->count = 1;
}

static void commit_type(Layout *layout)
{
    if (layout->is_derived)
        MPI_Type_commit(&layout->type);
}

static void free_type(Layout *layout)
{
    if (layout->is_derived)
        MPI_Type_free(&layout->type);
    layout->is_derived = false;
}

#endif
