/* MPI-IO, whose collective calls gather the data over the PML. */
#include "common.h"

enum { BLOCK = 1000, BLOCKS = 500, LEN = BLOCK * BLOCKS };

static void check_file_holds_interleaved_blocks(const char *path)
{
    Buffer whole = blank(LEN * size);
    FILE *file = fopen(path, "rb");
    CHECK(file != NULL);
    CHECK_EQ(fread(whole.data, 1, whole.len + 1, file), whole.len);
    fclose(file);
    for (int at = 0; at < whole.len; at++) {
        int block = at / BLOCK;
        CHECK_EQ(whole.data[at], payload_byte(block / size * BLOCK + at % BLOCK, block % size));
    }
    RELEASE(whole);
}

static void view_blocks_of(MPI_File file, int owner)
{
    MPI_Datatype blocks;
    MPI_Type_vector(BLOCKS, BLOCK, BLOCK * size, MPI_BYTE, &blocks);
    MPI_Type_commit(&blocks);
    MPI_File_set_view(file, owner * BLOCK, MPI_BYTE, blocks, "native", MPI_INFO_NULL);
    MPI_Type_free(&blocks);
}

static void interleave(void)
{
    const char *path = "interleaved";
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    Buffer out = filled(LEN, rank), in = blank(LEN);
    view_blocks_of(file, rank);
    MPI_File_write_all(file, BYTES(out), MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    MPI_File_sync(file);

    view_blocks_of(file, next);
    MPI_File_read_all(file, BYTES(in), MPI_STATUS_IGNORE);
    CHECK_PAYLOAD(in.data, LEN, next);

    MPI_Request read;
    view_blocks_of(file, prev);
    MPI_File_iread(file, BYTES(in), &read);
    MPI_Wait(&read, MPI_STATUS_IGNORE);
    CHECK_AND_RELEASE(in, prev);
    MPI_File_close(&file);
    RELEASE(out);
    check_file_holds_interleaved_blocks(path);
}

CASES(CASE(interleave))
