/* Faults that two ranks must ride out. The first argument is the command that causes one. */
#include "lab.h"

#include <inttypes.h>
#include <malloc.h>
#include <sys/mman.h>

/* Each round carries about 2.5 MiB each way. */
enum { WINDOW = 8, ROUNDS = 12, FAULTY_ROUND = 2 };
#define OTHER (1 - rank)

static uint64_t checksum;

/* The receiver's layout is strided in some rounds and the sender's in others. */
typedef struct {
    Transfer transfer;
    bool strided;
} Message;

static Message start(bool sends, bool strided, int len, uint64_t seed)
{
    Message it = {.strided = strided};
    Buffer *buffer = &it.transfer.buffer;
    MPI_Datatype type = strided ? strided_bytes(len) : MPI_BYTE;
    int count = strided ? 1 : len;
    if (sends) {
        *buffer = (strided ? filled_strided : filled)(len, seed);
        MPI_Isend(buffer->data, count, type, OTHER, 0, WORLD, &it.transfer.request);
    } else {
        *buffer = blank(strided ? 2 * len : len);
        MPI_Irecv(buffer->data, count, type, OTHER, MPI_ANY_TAG, WORLD, &it.transfer.request);
    }
    if (strided)
        MPI_Type_free(&type);
    return it;
}

static void check_arrival(Message *it, int len, uint64_t seed)
{
    MPI_Status status;
    MPI_Wait(&it->transfer.request, &status);
    CHECK_STATUS(status, OTHER, 0, len);
    const uint8_t *data = it->transfer.buffer.data;
    for (int i = 0; i < len; i++) {
        uint8_t byte = data[it->strided ? 2 * i : i];
        CHECK_EQ(byte, payload_byte(i, seed));
        if (it->strided)
            CHECK_EQ(data[2 * i + 1], UNTOUCHED);
        checksum = checksum * 31 + byte;
    }
    RELEASE(it->transfer.buffer);
}

/* All messages have one tag and different contents, so only MPI's order pairs them correctly. */
static void trade_window(int round)
{
    Message sends[WINDOW], recvs[WINDOW];
    for (int i = 0; i < WINDOW; i++) {
        int len = SIZES[i % COUNT_OF(SIZES)], number = round * WINDOW + i;
        recvs[i] = start(false, number % 3 == 1, len, 0);
        sends[i] = start(true, number % 5 == 2, len, 2 * number + rank);
    }
    for (int i = 0; i < WINDOW; i++) {
        int number = round * WINDOW + i;
        STEP("message %d", number);
        check_arrival(&recvs[i], SIZES[i % COUNT_OF(SIZES)], 2 * number + OTHER);
    }
    for (int i = 0; i < WINDOW; i++)
        finish_send(&sends[i].transfer);
}

/* Rank 0 decides for both. */
static bool is_announced_to_both(const char *name)
{
    int announced = is_announced(name, 0);
    MPI_Bcast(&announced, 1, MPI_INT, 0, WORLD);
    return announced;
}

static void trade_until(const char *name, int round)
{
    do
        trade_window(round++);
    while (!is_announced_to_both(name));
    trade_window(round);
    CHECK(!is_waiting(OTHER, MPI_ANY_TAG, WORLD));
}

/* Prints a checksum of a fixed number of rounds, and goes on until the fault is over. */
static void mixed_stream(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        if (rank == 0 && round == FAULTY_ROUND)
            in_background(cause_fault);
        trade_window(round);
    }
    uint64_t both;
    MPI_Reduce(&checksum, &both, 1, MPI_UINT64_T, MPI_SUM, 0, WORLD);
    if (rank == 0)
        printf("checksum %" PRIx64 "\n", both);
    trade_until("fault", ROUNDS);
}

/* Short messages alone, whose sends are complete before their bytes are lost. */
static void eager_stream(void)
{
    exchange_with_all(LONG, WORLD);
    if (rank == 0)
        in_background(cause_fault);
    for (int number = 0, last_rounds = 3; last_rounds > 0;) {
        for (int i = 0; i < 300; i++, number++) {
            STEP("message %d", number);
            (rank == 0 ? send_payload : recv_payload)(SIZES[i % 2], number, OTHER, 0, WORLD);
        }
        last_rounds -= is_announced_to_both("fault");
    }
    CHECK(!is_waiting(OTHER, MPI_ANY_TAG, WORLD));
}

/* Rank 0 waits in a receive all through the fault. */
static void idle(void)
{
    exchange_with_all(TINY, WORLD);
    if (rank == 1) {
        cause_fault(NULL);
        /* A report that the fault has set going would come within this time. */
        poll_for(PEER_TIMEOUT);
    }
    exchange_every_size(WORLD);
}

/* The second argument is a command that runs before the first contact, and the first one after. */
static void first_contact(void)
{
    if (rank == 0)
        shell("%s", case_args[1]);
    meet("ready");
    if (rank == 0)
        in_background(cause_fault);
    trade_until("fault", 0);
}

static void *take_rails_in_turn(void *unused)
{
    enum { OUTAGE = 4, PATIENCE = 15 };
    int first = atoi(case_args[1]);
    shell("netns-hosts %s h2 rail%d", case_args[0], first);
    sleep(OUTAGE);
    shell("netns-hosts restore h2 rail%d", first);
    /* More than the old connection's socket can hold. */
    long long wanted = rail_bytes(first) + 8 * MIB;
    for (int tenths = 0; rail_bytes(first) < wanted; tenths++, usleep(100 * 1000))
        if (tenths == 10 * PATIENCE)
            FAIL("rail%d is still unused %d s after its return", first, PATIENCE);
    shell("netns-hosts %s h2 rail%d", case_args[0], 1 - first);
    announce("fault", 0);
    return unused;
}

/* Arguments: `cut` or `down`, and the rail that fails, returns and at last carries everything. */
static void rail_returns(void)
{
    trade_window(0);
    if (rank == 0)
        in_background(take_rails_in_turn);
    trade_until("fault", 1);
}

/* Prints what the sender's host put on each of two rails. */
static void one_long_message(void)
{
    enum { LEN = 32 * MIB };
    (rank == 0 ? send_payload : recv_payload)(LEN, 0, OTHER, 0, WORLD);
    MPI_Barrier(WORLD);
    if (rank == 0)
        printf("%lld %lld\n", rail_bytes(0), rail_bytes(1));
}

static long allocated_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void rest(int tenths)
{
    for (; tenths > 0; tenths--, usleep(100 * 1000))
        poll_for(0.002);
}

/* Rank 0 has thousands of frames unacknowledged at once, and then none for as long as it takes. */
static void burst_then_rest(void)
{
    enum { MESSAGES = 50000, SLACK = 64 * KIB, PATIENCE = 15 };
    /* The windows open only as the rails prove their speed. Their buffers are given back after 2 s. */
    exchange_with_all(LONG, WORLD);
    rest(30);
    long before = allocated_bytes();
    if (rank == 1)
        sleep(1);
    for (int number = 0; number < MESSAGES; number++)
        (rank == 0 ? send_payload : recv_payload)(TINY, number, OTHER, 0, WORLD);
    for (int tenths = 0; rank == 0 && allocated_bytes() > before + SLACK; tenths++, rest(1))
        if (tenths == 10 * PATIENCE)
            FAIL("%ld KiB are still held %d s after the burst", (allocated_bytes() - before) / KIB, PATIENCE);
    MPI_Barrier(WORLD);
}

/* The receiver has all of the message before the fault, and only its acknowledgement is lost. */
static void lost_acknowledgement(void)
{
    enum { LEN = 66000 };
    exchange_with_all(TINY, WORLD);
    poll_for(1);
    if (rank == 0) {
        send_payload(LEN, 0, OTHER, 0, WORLD);
    } else {
        MPI_Probe(OTHER, 0, WORLD, MPI_STATUS_IGNORE);
        Transfer recv = start_recv(LEN, OTHER, 0, WORLD);
        sleep(1);
        cause_fault(NULL);
        MPI_Wait(&recv.request, MPI_STATUS_IGNORE);
        CHECK_AND_RELEASE(recv.buffer, 0);
    }
    exchange_with_all(TINY, WORLD);
}

/* Ends the job, unless the command leaves long packets alone. */
static void long_message_after_a_fault(void)
{
    exchange_with_all(TINY, WORLD);
    if (rank == 1)
        cause_fault(NULL);
    exchange_with_all(TINY, WORLD);
    exchange_with_all(LONG, WORLD);
}

/* Ends the job. */
static void unreadable_send_buffer(void)
{
    enum { LEN = 32 * KIB };
    exchange_with_all(TINY, WORLD);
    if (rank == 0)
        MPI_Send(mmap(NULL, LEN, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), LEN, MPI_BYTE,
                 OTHER, 0, WORLD);
    else
        recv_payload(LEN, 0, OTHER, 0, WORLD);
}

CASES(CASE(mixed_stream), CASE(eager_stream), CASE(idle), CASE(first_contact), CASE(rail_returns),
      CASE(one_long_message), CASE(burst_then_rest), CASE(lost_acknowledgement),
      CASE(long_message_after_a_fault), CASE(unreadable_send_buffer))
