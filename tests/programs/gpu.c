/* MPI calls on memory from the CUDA driver. Each case takes the kind of memory of cuda.h as its argument. */
#include "cuda.h"

/* A copy of `contents`, which it releases. A managed buffer is left on the GPU, as a kernel leaves it. */
static Buffer on_gpu(Buffer contents)
{
    Buffer buffer = {allocate(case_args[0], contents.len), contents.len, NULL};
    copy_by_driver(buffer.data, contents.data, contents.len);
    RELEASE(contents);
    if (strcmp(case_args[0], "managed") == 0) {
        CU(cuMemPrefetchAsync, buffer.data, (size_t)buffer.len, 0, NULL);
        CU(cuStreamSynchronize, NULL);
    }
    return buffer;
}

/* The GPU must see the same bytes as `expected` holds. */
static void check_on_gpu(Buffer buffer, Buffer expected)
{
    Buffer seen = blank(buffer.len);
    copy_by_driver(seen.data, buffer.data, buffer.len);
    CHECK_EQ(memcmp(seen.data, expected.data, buffer.len), 0);
    RELEASE(seen);
    RELEASE(expected);
}

/* Rank 0 sends to rank 1, with the GPU's memory on the sides that are asked for. */
static void one_way(bool is_source_on_gpu, bool is_target_on_gpu)
{
    exchange_every_size(WORLD);
    announce("sound", rank);
    MPI_Barrier(WORLD);
    FOR_EACH_SIZE(len) {
        if (rank == 0) {
            Buffer out = is_source_on_gpu ? on_gpu(filled(len, len)) : filled(len, len);
            MPI_Send(BYTES(out), 1, 0, WORLD);
        } else if (rank == 1) {
            Buffer in = is_target_on_gpu ? on_gpu(blank(len)) : blank(len);
            MPI_Recv(BYTES(in), 0, 0, WORLD, MPI_STATUS_IGNORE);
            check_on_gpu(in, filled(len, len));
        }
    }
}

static void sent(void) { one_way(true, false); }
static void received(void) { one_way(false, true); }

static void swap(int to, int from)
{
    for (int len = TINY; len <= 32 * MIB; len *= 16) {
        Buffer out = on_gpu(filled(len, rank)), in = on_gpu(blank(len));
        MPI_Sendrecv(BYTES(out), to, 0, BYTES(in), from, 0, WORLD, MPI_STATUS_IGNORE);
        check_on_gpu(in, filled(len, from));
    }
}

static void swapped(void) { swap(next, prev); }
static void sent_to_self(void) { swap(rank, rank); }

static void strided(void)
{
    for (int count = TINY; count < LONG; count *= 100) {
        MPI_Datatype type = strided_bytes(count);
        Buffer out = on_gpu(filled_strided(count, rank)), in = on_gpu(blank(2 * count));
        MPI_Sendrecv(out.data, 1, type, next, 0, in.data, 1, type, prev, 0, WORLD, MPI_STATUS_IGNORE);
        check_on_gpu(in, filled_strided(count, prev));
        MPI_Type_free(&type);
    }
}

/* A header in main memory and a body on the GPU, as one type from MPI_BOTTOM. */
static void send_with_header(Buffer header)
{
    MPI_Datatype type;
    Buffer body = on_gpu(filled(SHORT, rank)), in = blank(header.len + SHORT);
    MPI_Aint addresses[] = {(MPI_Aint)header.data, (MPI_Aint)body.data};
    MPI_Type_create_hindexed(2, (int[]){header.len, SHORT}, addresses, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(MPI_BOTTOM, 1, type, next, 0, BYTES(in), prev, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK_PAYLOAD(in.data + header.len, SHORT, prev);
    MPI_Type_free(&type);
}

static void absolute(void) { send_with_header(blank(0)); }
static void absolute_with_header(void) { send_with_header(blank(TINY)); }

static void buffered(void)
{
    Buffer room = blank(2 * LONG), out = on_gpu(filled(LONG, rank));
    MPI_Buffer_attach(room.data, room.len);
    MPI_Bsend(BYTES(out), next, 0, WORLD);
    recv_payload(LONG, prev, prev, 0, WORLD);
    MPI_Buffer_detach(&room.data, &room.len);
}

static void probed_and_persistent(void)
{
    FOR_EACH_SIZE(len) {
        MPI_Request send;
        MPI_Message message;
        Buffer out = on_gpu(filled(len, rank)), in = on_gpu(blank(len));
        MPI_Send_init(BYTES(out), next, 0, WORLD, &send);
        MPI_Start(&send);
        MPI_Mprobe(prev, 0, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(BYTES(in), &message, MPI_STATUS_IGNORE);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        MPI_Request_free(&send);
        check_on_gpu(in, filled(len, prev));
    }
}

static void broadcast(void)
{
    FOR_EACH_SIZE(len) {
        Buffer buffer = on_gpu(rank == 0 ? filled(len, len) : blank(len));
        MPI_Bcast(BYTES(buffer), 0, WORLD);
        check_on_gpu(buffer, filled(len, len));
    }
}

/* Every rank has the same bytes, so those are their conjunction too. */
static void reduced(void)
{
    FOR_EACH_SIZE(len) {
        Buffer terms = on_gpu(filled(len, len)), result = on_gpu(blank(len));
        MPI_Allreduce(terms.data, BYTES(result), MPI_BAND, WORLD);
        check_on_gpu(result, filled(len, len));
    }
}

/* Only rank 0 has its buffers on the GPU. */
static void reduced_with_main_memory(void)
{
    Buffer terms = filled(TINY, 0), result = blank(TINY);
    if (rank == 0)
        terms = on_gpu(terms), result = on_gpu(result);
    MPI_Allreduce(terms.data, BYTES(result), MPI_BAND, WORLD);
    check_on_gpu(result, filled(TINY, 0));
}

/* Each rank puts into the next one's window and gets the bytes back, often enough for every way to be timed. */
static void through_window(bool is_window_on_gpu, bool is_origin_on_gpu)
{
    exchange_every_size(WORLD);
    announce("sound", rank);
    MPI_Barrier(WORLD);
    FOR_EACH_SIZE(len) {
        MPI_Win win;
        Buffer part = is_window_on_gpu ? on_gpu(blank(len)) : blank(len);
        Buffer out = is_origin_on_gpu ? on_gpu(filled(len, rank)) : filled(len, rank);
        Buffer in = is_origin_on_gpu ? on_gpu(blank(len)) : blank(len);
        MPI_Win_create(part.data, part.len, 1, MPI_INFO_NULL, WORLD, &win);
        MPI_Win_fence(0, win);
        for (int round = 0; round < 32; round++) {
            MPI_Put(BYTES(out), next, 0, len, MPI_BYTE, win);
            MPI_Win_fence(0, win);
            MPI_Get(BYTES(in), next, 0, len, MPI_BYTE, win);
            MPI_Win_fence(0, win);
        }
        MPI_Win_free(&win);
        if (is_window_on_gpu)
            check_on_gpu(part, filled(len, prev));
        if (is_origin_on_gpu)
            check_on_gpu(in, filled(len, rank));
    }
}

static void exposed(void) { through_window(true, false); }
static void put(void) { through_window(false, true); }

static void reachable(void)
{
    void (*const all[])(void) = {sent,     received, swapped,   sent_to_self, strided, absolute, absolute_with_header,
                                 buffered, probed_and_persistent, broadcast, reduced, reduced_with_main_memory,
                                 exposed,  put};
    for (int at = 0; at < COUNT_OF(all); at++) {
        STEP("case %d", at);
        all[at]();
        MPI_Barrier(WORLD);
    }
}

CASES_AFTER(start_driver(), CASE(sent), CASE(received), CASE(swapped), CASE(sent_to_self), CASE(strided), CASE(absolute),
            CASE(absolute_with_header), CASE(buffered), CASE(probed_and_persistent), CASE(broadcast), CASE(reduced),
            CASE(reduced_with_main_memory), CASE(exposed), CASE(put), CASE(reachable))
