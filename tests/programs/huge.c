/* One message of 2^32 + 1 bytes, in about 150 MiB of memory.
 *
 * The message repeats one tile, and the buffers map the same pages over and over. The tile does
 * not divide 2^31, so an offset cut to 32 bits reads or writes the wrong bytes. Around 0, 2^31
 * and 2^32, where lengths overflow and system calls come up short, the receiver has real pages. */
#include "common.h"

#include <sys/mman.h>

#define FOUR_GIB ((size_t)1 << 32)
#define TILE ((size_t)15 * MIB)
#define TILES (FOUR_GIB / TILE + 2)

static bool is_near_a_boundary(size_t tile)
{
    return (tile * TILE + 2 * TILE) % (FOUR_GIB / 2) < 3 * TILE;
}

static uint8_t *map_tiles(bool real_boundaries)
{
    int access = PROT_READ | PROT_WRITE, file = memfd_create("tile", 0);
    CHECK(file >= 0 && ftruncate(file, TILE) == 0);
    uint8_t *base = mmap(NULL, TILES * TILE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(base != MAP_FAILED);
    for (size_t tile = 0; tile < TILES; tile++) {
        uint8_t *at = base + tile * TILE;
        if (real_boundaries && is_near_a_boundary(tile)) {
            CHECK_EQ(mprotect(at, TILE, access), 0);
            memset(at, UNTOUCHED, TILE);
        } else {
            CHECK(mmap(at, TILE, access, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) == at);
        }
    }
    close(file);
    return base;
}

/* Four GiB, and one more byte after a gap. */
static MPI_Datatype message_type(size_t gap)
{
    MPI_Datatype mebibyte, type;
    MPI_Type_contiguous(MIB, MPI_BYTE, &mebibyte);
    MPI_Type_create_struct(2, (int[]){FOUR_GIB / MIB, 1}, (MPI_Aint[]){0, FOUR_GIB + gap},
                           (MPI_Datatype[]){mebibyte, MPI_BYTE}, &type);
    MPI_Type_commit(&type);
    MPI_Type_free(&mebibyte);
    return type;
}

static void check_received(const uint8_t *in, size_t gap)
{
    size_t whole_tiles = FOUR_GIB / TILE, rest = FOUR_GIB % TILE;
    for (size_t tile = 0; tile < whole_tiles; tile++) {
        STEP("tile %zu", tile);
        if (is_near_a_boundary(tile) || tile == whole_tiles / 4)
            CHECK_PAYLOAD(in + tile * TILE, TILE, 0);
    }
    STEP("the end");
    CHECK_PAYLOAD(in + whole_tiles * TILE, rest, 0);
    CHECK_UNTOUCHED(in + FOUR_GIB, gap);
    CHECK_EQ(in[FOUR_GIB + gap], payload_byte(rest, 0));
    CHECK_UNTOUCHED(in + FOUR_GIB + gap + 1, GUARD);
}

/* From the first rank to the last, which may be the same one. */
static void transfer(size_t gap)
{
    MPI_Datatype type = message_type(gap);
    MPI_Request send = MPI_REQUEST_NULL;
    if (rank == 0) {
        uint8_t *out = map_tiles(false);
        fill(out, TILE, 0);
        MPI_Isend(out, 1, type, size - 1, 0, WORLD, &send);
    }
    if (rank == size - 1) {
        uint8_t *in = map_tiles(true);
        MPI_Status status;
        MPI_Probe(0, 0, WORLD, &status);
        CHECK_STATUS(status, 0, 0, FOUR_GIB + 1);
        MPI_Recv(in, 1, type, 0, 0, WORLD, &status);
        CHECK_STATUS(status, 0, 0, FOUR_GIB + 1);
        check_received(in, gap);
    }
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
}

static void contiguous(void)
{
    transfer(0);
}

static void with_a_gap(void)
{
    transfer(TILE);
}

CASES(CASE(contiguous), CASE(with_a_gap))
