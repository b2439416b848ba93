/* One thread's round of random messages. Every rank goes through the same list and does its part
 * of each, so the earliest unfinished message can always go on, however many calls block. */
#ifndef SOAK_MESSAGES_H
#define SOAK_MESSAGES_H

#include "layouts.h"

enum { MESSAGES = 200, LENGTH_BITS = 22, LONGEST_BUFFERED = 200 * KIB };
enum { STANDARD, SYNCHRONOUS, BUFFERED, READY, SEND_MODES };
enum { BLOCKING, NONBLOCKING, PERSISTENT, PROBED, MATCHED, WAYS };
enum { NAMED, ANY_SOURCE, ANY_TAG, SELECTORS };

typedef struct {
    int from, to, tag, mode, send_way, recv_way, selector;
    Layout sent, received;
    uint64_t seed;
} Message;

/* One rank's side of a message. */
typedef struct {
    Message message;
    Transfer transfer;
    MPI_Status status;
    bool is_receive;
} Side;

static inline Message some_message(Dice *dice, int tag)
{
    Message it = {.tag = tag, .seed = dice->seed + tag};
    it.from = below(dice, size);
    it.to = below(dice, size);
    it.mode = below(dice, SEND_MODES);
    it.send_way = below(dice, PROBED);
    it.recv_way = below(dice, WAYS);
    it.selector = below(dice, SELECTORS);
    int len = some_length(dice, LENGTH_BITS);
    it.sent = some_layout(dice, len);
    it.received = some_layout(dice, len);
    if (it.mode == BUFFERED && len > LONGEST_BUFFERED)
        it.mode = STANDARD;
    if (it.mode == READY)
        it.recv_way = NONBLOCKING;
    else if (it.from == it.to && it.send_way == BLOCKING)
        it.send_way = NONBLOCKING;
    return it;
}

static inline Side start_sending(Message it, MPI_Comm comm)
{
    Side side = {.message = it, .transfer = {laid_out(it.sent, it.seed), MPI_REQUEST_NULL}};
    MPI_Datatype type = datatype_of(it.sent);
    MPI_Request *request = &side.transfer.request;
    void *data = side.transfer.buffer.data;
    typeof(MPI_Send) *blocking[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    typeof(MPI_Isend) *nonblocking[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    typeof(MPI_Isend) *persistent[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    if (it.send_way == BLOCKING)
        blocking[it.mode](data, 1, type, it.to, it.tag, comm);
    else
        (it.send_way == PERSISTENT ? persistent : nonblocking)[it.mode](data, 1, type, it.to, it.tag,
                                                                        comm, request);
    if (it.send_way == PERSISTENT)
        MPI_Start(request);
    MPI_Type_free(&type);
    return side;
}

/* Tags are unique and receives start in the list's order, so either wildcard has one match. */
static inline Side start_receiving(Message it, MPI_Comm comm)
{
    Side side = {.message = it, .transfer = {blank(span(it.received)), MPI_REQUEST_NULL}, .is_receive = true};
    MPI_Datatype type = datatype_of(it.received);
    MPI_Request *request = &side.transfer.request;
    void *data = side.transfer.buffer.data;
    int from = it.selector == ANY_SOURCE ? MPI_ANY_SOURCE : it.from;
    int tag = it.selector == ANY_TAG ? MPI_ANY_TAG : it.tag;
    MPI_Message matched;
    switch (it.recv_way) {
    case PROBED:
        MPI_Probe(from, tag, comm, &side.status);
        CHECK_STATUS(side.status, it.from, it.tag, it.sent.len);
        __attribute__((fallthrough));
    case BLOCKING:
        MPI_Recv(data, 1, type, from, tag, comm, &side.status);
        break;
    case NONBLOCKING:
        MPI_Irecv(data, 1, type, from, tag, comm, request);
        break;
    case PERSISTENT:
        MPI_Recv_init(data, 1, type, from, tag, comm, request);
        MPI_Start(request);
        break;
    case MATCHED:
        MPI_Mprobe(from, tag, comm, &matched, MPI_STATUS_IGNORE);
        MPI_Imrecv(data, 1, type, &matched, request);
    }
    MPI_Type_free(&type);
    return side;
}

static inline void finish_side(Side *side)
{
    Message it = side->message;
    if (side->transfer.request != MPI_REQUEST_NULL)
        MPI_Wait(&side->transfer.request, &side->status);
    if (side->transfer.request != MPI_REQUEST_NULL)
        MPI_Request_free(&side->transfer.request);
    if (side->is_receive) {
        CHECK_STATUS(side->status, it.from, it.tag, it.sent.len);
        Buffer expected = laid_out(it.received, it.seed);
        CHECK_EQ(memcmp(side->transfer.buffer.data, expected.data, expected.len), 0);
        RELEASE(expected);
    }
    RELEASE(side->transfer.buffer);
}

/* Returns the bytes that this rank received. `control` is the thread's own. */
static inline long long trade_messages(Dice dice, int round, MPI_Comm control)
{
    MPI_Comm comm;
    MPI_Comm_dup(control, &comm);
    Side sides[2 * MESSAGES];
    int count = 0;
    long long bytes = 0;
    for (int tag = 0; tag < MESSAGES; tag++) {
        STEP("round %d, starting message %d", round, tag);
        Message it = some_message(&dice, tag);
        bool receives = it.to == rank, sends = it.from == rank;
        if (receives && it.mode == READY)
            sides[count++] = start_receiving(it, comm);
        if (it.mode == READY && (sends || receives))
            MPI_Sendrecv(NULL, 0, MPI_BYTE, receives ? it.from : MPI_PROC_NULL, tag, NULL, 0, MPI_BYTE,
                         sends ? it.to : MPI_PROC_NULL, tag, control, MPI_STATUS_IGNORE);
        if (sends)
            sides[count++] = start_sending(it, comm);
        if (receives && it.mode != READY)
            sides[count++] = start_receiving(it, comm);
        bytes += receives ? it.sent.len : 0;
    }
    for (Side *side = sides; side < sides + count; side++) {
        STEP("round %d, finishing message %d", round, side->message.tag);
        finish_side(side);
    }
    MPI_Barrier(comm);
    CHECK(!is_waiting(MPI_ANY_SOURCE, MPI_ANY_TAG, comm));
    MPI_Comm_free(&comm);
    return bytes;
}

#endif
