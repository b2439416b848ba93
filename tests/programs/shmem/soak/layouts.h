/* Random datatypes, each with a plain loop that says where its bytes lie. */
#ifndef SOAK_LAYOUTS_H
#define SOAK_LAYOUTS_H

#include "dice.h"

/* `len` bytes in blocks with gaps between them. The last block may be shorter. */
typedef struct {
    int len, block, gap;
    bool is_irregular;
} Layout;

static inline Layout some_layout(Dice *dice, int len)
{
    static const int BLOCKS[] = {1, 3, 4, 8, 16, 24, 100, 4096, 5001};
    if (below(dice, 2))
        return (Layout){len, len + 1, 0, false};
    int block = BLOCKS[below(dice, COUNT_OF(BLOCKS))];
    return (Layout){len, block, 1 + below(dice, block), len / block < 2000 && below(dice, 2)};
}

static inline int block_offset(Layout layout, int index)
{
    int shift = layout.is_irregular ? payload_word(index, layout.len) % (layout.gap + 1) : 0;
    return index * (layout.block + layout.gap) + shift;
}

static inline int span(Layout layout)
{
    return block_offset(layout, layout.len / layout.block) + layout.len % layout.block;
}

/* The payload as it lies in memory, with the gaps untouched. */
static inline Buffer laid_out(Layout layout, uint64_t seed)
{
    Buffer payload = filled(layout.len, seed), image = blank(span(layout));
    for (int index = 0, done = 0; done < layout.len; index++, done += layout.block) {
        int len = layout.len - done < layout.block ? layout.len - done : layout.block;
        memcpy(image.data + block_offset(layout, index), payload.data + done, len);
    }
    RELEASE(payload);
    return image;
}

static inline MPI_Datatype datatype_of(Layout layout)
{
    int blocks = layout.len / layout.block;
    MPI_Datatype parts[] = {MPI_DATATYPE_NULL, MPI_BYTE}, whole;
    if (layout.is_irregular) {
        int offsets[blocks + 1];
        for (int index = 0; index <= blocks; index++)
            offsets[index] = block_offset(layout, index);
        MPI_Type_create_indexed_block(blocks, layout.block, offsets, MPI_BYTE, &parts[0]);
    } else {
        MPI_Type_vector(blocks, layout.block, layout.block + layout.gap, MPI_BYTE, &parts[0]);
    }
    int counts[] = {1, layout.len % layout.block};
    MPI_Type_create_struct(2, counts, (MPI_Aint[]){0, block_offset(layout, blocks)}, parts, &whole);
    MPI_Type_free(&parts[0]);
    MPI_Type_commit(&whole);
    return whole;
}

#endif
