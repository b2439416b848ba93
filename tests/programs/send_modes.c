/* Each send mode in each style of call, at every size where a protocol might change. */
#include "common.h"

typedef int Blocking(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int Requesting(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

typedef struct {
    Blocking *blocking;
    Requesting *nonblocking, *persistent;
} Mode;

typedef enum { BLOCKING, NONBLOCKING, PERSISTENT } Style;

enum { TAG = 7, LARGEST_POWER = 21, EVERY_SIZE_BELOW = 130 };

/* One message to `next` and one from `prev`. */
typedef struct {
    const Mode *mode;
    Style style;
    Buffer out, in;
    MPI_Request send, recv;
    MPI_Status status;
} Hop;

static void begin_send(Hop *hop)
{
    if (hop->style == BLOCKING)
        hop->mode->blocking(BYTES(hop->out), next, TAG, WORLD);
    else if (hop->style == NONBLOCKING)
        hop->mode->nonblocking(BYTES(hop->out), next, TAG, WORLD, &hop->send);
    else
        MPI_Start(&hop->send);
}

/* A completed send has given its buffer back, even if the receiver is not done. */
static void end_send(Hop *hop)
{
    MPI_Wait(&hop->send, MPI_STATUS_IGNORE);
    memset(hop->out.data, 0, hop->out.len);
}

static void begin_recv(Hop *hop)
{
    if (hop->style == PERSISTENT)
        MPI_Start(&hop->recv);
    else
        MPI_Irecv(BYTES(hop->in), prev, TAG, WORLD, &hop->recv);
}

static void receive_first(Hop *hop)
{
    begin_recv(hop);
    MPI_Barrier(WORLD);
    begin_send(hop);
    end_send(hop);
    MPI_Wait(&hop->recv, &hop->status);
}

static void send_first(Hop *hop)
{
    /* Blocking sends all round the ring could wait for each other. */
    bool leads = hop->style != BLOCKING || rank == 0;
    if (leads)
        begin_send(hop);
    MPI_Probe(prev, TAG, WORLD, MPI_STATUS_IGNORE);
    if (hop->style == BLOCKING) {
        MPI_Recv(BYTES(hop->in), prev, TAG, WORLD, &hop->status);
    } else {
        begin_recv(hop);
        MPI_Wait(&hop->recv, &hop->status);
    }
    if (!leads)
        begin_send(hop);
    end_send(hop);
}

static bool may_send_first(const Hop *hop)
{
    if (hop->mode->blocking == MPI_Rsend)
        return false;
    return size > 1 || hop->style != BLOCKING || hop->mode->blocking == MPI_Bsend;
}

static void transfer(const Mode *mode, Style style, int len)
{
    static uint64_t seed;
    Hop hop = {.mode = mode, .style = style, .out = blank(len), .in = blank(len)};
    hop.send = hop.recv = MPI_REQUEST_NULL;
    if (style == PERSISTENT) {
        mode->persistent(BYTES(hop.out), next, TAG, WORLD, &hop.send);
        MPI_Recv_init(BYTES(hop.in), prev, TAG, WORLD, &hop.recv);
    }
    for (int round = 0; round < 2; round++) {
        STEP("style %d, %d bytes, round %d", style, len, round);
        seed += size;
        fill(hop.out.data, len, seed + rank);
        (round == 1 && may_send_first(&hop) ? send_first : receive_first)(&hop);
        CHECK_STATUS(hop.status, prev, TAG, len);
        CHECK_PAYLOAD(hop.in.data, len, seed + prev);
    }
    if (style == PERSISTENT) {
        MPI_Request_free(&hop.send);
        MPI_Request_free(&hop.recv);
    }
    RELEASE(hop.out);
    RELEASE(hop.in);
}

static void sweep(Mode mode)
{
    for (Style style = BLOCKING; style <= PERSISTENT; style++) {
        for (int len = 0; len < EVERY_SIZE_BELOW; len++)
            transfer(&mode, style, len);
        for (int power = 8; power <= LARGEST_POWER; power++)
            for (int len = (1 << power) - 1; len <= (1 << power) + 1; len++)
                transfer(&mode, style, len);
    }
}

static void standard(void)
{
    sweep((Mode){MPI_Send, MPI_Isend, MPI_Send_init});
}

static void synchronous(void)
{
    sweep((Mode){MPI_Ssend, MPI_Issend, MPI_Ssend_init});
}

static void ready(void)
{
    sweep((Mode){MPI_Rsend, MPI_Irsend, MPI_Rsend_init});
}

static void buffered(void)
{
    Buffer space = blank(8 << LARGEST_POWER);
    MPI_Buffer_attach(space.data, space.len);
    sweep((Mode){MPI_Bsend, MPI_Ibsend, MPI_Bsend_init});
    MPI_Buffer_detach(&space.data, &space.len);
    RELEASE(space);
}

CASES(CASE(standard), CASE(synchronous), CASE(ready), CASE(buffered))
