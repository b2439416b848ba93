/* MPI and OpenSHMEM in one program, which starts MPI first. */
#include "common.h"

enum { LEN = 2 * MIB + 3 };

static void start(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_rank(WORLD, &rank);
    exchange_with_all(SHORT, WORLD);
    shmem_init();
    CHECK_EQ(shmem_my_pe(), rank);
}

/* Messages of every kind, from and to the neighbours. */
typedef struct {
    Transfer send, recv, strided_send, strided_recv, short_send, short_recv;
} Messages;

static Messages start_messages(int seed)
{
    MPI_Datatype strided = strided_bytes(LEN);
    Messages m = {
        .recv = start_recv(LEN, prev, 0, WORLD),
        .strided_recv.buffer = blank(2 * LEN),
        .short_recv = start_recv(SHORT, MPI_ANY_SOURCE, 2, WORLD),
        .send = start_send(LEN, seed, next, 0, WORLD),
        .strided_send.buffer = filled_strided(LEN, seed + 1),
        .short_send = start_send(SHORT, seed + 2, next, 2, WORLD),
    };
    MPI_Irecv(m.strided_recv.buffer.data, 1, strided, prev, 1, WORLD, &m.strided_recv.request);
    MPI_Isend(m.strided_send.buffer.data, 1, strided, next, 1, WORLD, &m.strided_send.request);
    MPI_Type_free(&strided);
    return m;
}

static void finish_messages(Messages *m, int seed)
{
    finish_recv(&m->recv, LEN, seed);
    finish_recv(&m->short_recv, SHORT, seed + 2);
    MPI_Wait(&m->strided_recv.request, MPI_STATUS_IGNORE);
    for (int i = 0; i < LEN; i++) {
        CHECK_EQ(m->strided_recv.buffer.data[2 * i], payload_byte(i, seed + 1));
        CHECK_EQ(m->strided_recv.buffer.data[2 * i + 1], UNTOUCHED);
    }
    RELEASE(m->strided_recv.buffer);
    finish_send(&m->send);
    finish_send(&m->strided_send);
    finish_send(&m->short_send);
}

static void use_memory_of(int pe, Place place, int seed)
{
    long *counter = place.base;
    Buffer out = filled(LONG, seed), in = blank(LONG);
    shmem_putmem(counter + 1, out.data, LONG, pe);
    shmem_quiet();
    shmem_getmem(in.data, counter + 1, LONG, pe);
    CHECK_AND_RELEASE(in, seed);
    RELEASE(out);
    for (int i = 0; i < 50; i++)
        CHECK_EQ(shmem_long_atomic_fetch_inc(counter, pe), i);
}

static void messages_and_accesses_interleave(void)
{
    FOR_EACH_PLACE(place)
        for (int round = 0; round < 2; round++) {
            STEP("%s, round %d", place.name, round);
            reset(place.base, 0, sizeof(long));
            Messages messages = start_messages(round);
            use_memory_of(next, place, round);
            if (round == 0)
                shmem_barrier_all();
            finish_messages(&messages, round);
        }
}

/* What serves PE 0's accesses meets MPI's fragments on the way, while their owner computes. */
static void computing_pe_with_messages_in_flight_is_served(void)
{
    int round = 0;
    FOR_EACH_PLACE(place) {
        STEP("%s", place.name);
        reset(place.base, 0, sizeof(long));
        Messages messages = start_messages(++round);
        /* Just far enough to get the long messages under way. */
        MPI_Barrier(WORLD);
        is_complete(messages.strided_recv.request);
        if (rank == 0) {
            for (int pe = 0; pe < size; pe++) {
                poll_for(0.005);
                use_memory_of(pe, place, round);
            }
            announce("served", round);
        }
        await("served", round);
        finish_messages(&messages, round);
    }
}

static void pe_that_waits_in_mpi_is_served(void)
{
    FOR_EACH_PLACE(place) {
        reset(place.base, 0, sizeof(long));
        for (int pe = 0; rank == 0 && pe < size; pe++)
            use_memory_of(pe, place, pe);
        MPI_Barrier(WORLD);
        CHECK_EQ(*(long *)place.base, 50);
    }
}

static void symmetric_memory_carries_messages(void)
{
    uint8_t *heap = place_at(HEAP).base, *data = place_at(STATIC).base;
    shmem_barrier_all();
    fill(heap, LEN, rank);
    MPI_Sendrecv(heap, LEN, MPI_BYTE, next, 0, data, LEN, MPI_BYTE, prev, 0, WORLD,
                 MPI_STATUS_IGNORE);
    shmem_barrier_all();
    shmem_getmem(heap, data, LEN, next);
    CHECK_PAYLOAD(heap, LEN, rank);
    CHECK_PAYLOAD(data, LEN, prev);
}

static void wildcard_receive_sees_no_openshmem_traffic(void)
{
    static long sync[SHMEM_BARRIER_SYNC_SIZE];
    for (int i = 0; i < COUNT_OF(sync); i++)
        sync[i] = SHMEM_SYNC_VALUE;
    Transfer recv = start_recv(SHORT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD);
    FOR_EACH_PLACE(place)
        check_reachable(place.base, MEDIUM);
    shmem_barrier(0, 0, size, sync);
    CHECK(!is_complete(recv.request));
    shmem_barrier_all();
    send_payload(SHORT, 9, next, 0, WORLD);
    finish_recv(&recv, SHORT, 9);
}

SHMEM_CASES_AFTER(start(), CASE(messages_and_accesses_interleave),
                  CASE(computing_pe_with_messages_in_flight_is_served),
                  CASE(pe_that_waits_in_mpi_is_served), CASE(symmetric_memory_carries_messages),
                  CASE(wildcard_receive_sees_no_openshmem_traffic))
