/* Messages that are longer than the receive. */
#include "common.h"

typedef enum { POSTED, BLOCKING, UNEXPECTED, PERSISTENT, MATCHED, ARRIVALS } Arrival;

/* Groups of `run` bytes, `stride` apart. */
typedef struct {
    int run, stride;
} Layout;

enum { ELEMENT = 12 };
static const Layout LAYOUTS[] = {{ELEMENT, ELEMENT}, {4, 7}};

static MPI_Datatype element_type(Layout layout)
{
    if (layout.run == layout.stride) {
        MPI_Datatype type;
        MPI_Type_contiguous(ELEMENT, MPI_BYTE, &type);
        MPI_Type_commit(&type);
        return type;
    }
    MPI_Datatype runs, type;
    MPI_Type_vector(ELEMENT / layout.run, layout.run, layout.stride, MPI_BYTE, &runs);
    MPI_Type_create_resized(runs, 0, ELEMENT / layout.run * layout.stride, &type);
    MPI_Type_commit(&type);
    MPI_Type_free(&runs);
    return type;
}

/* Has room for `room` elements, of which the first `count` hold the payload. */
static Buffer laid_out(Layout layout, int room, int count)
{
    Buffer buffer = blank(room * ELEMENT / layout.run * layout.stride);
    for (int i = 0; i < count * ELEMENT; i++)
        buffer.data[i / layout.run * layout.stride + i % layout.run] = payload_byte(i, room);
    return buffer;
}

static int receive(Arrival arrival, void *in, int count, MPI_Datatype type, MPI_Status *status)
{
    if (arrival == MATCHED) {
        MPI_Message message;
        MPI_Mprobe(prev, 0, WORLD, &message, MPI_STATUS_IGNORE);
        return MPI_Mrecv(in, count, type, &message, status);
    }
    if (arrival == UNEXPECTED)
        MPI_Probe(prev, 0, WORLD, MPI_STATUS_IGNORE);
    return MPI_Recv(in, count, type, prev, 0, WORLD, status);
}

/* The receive buffer has room for the whole message, so that an overrun shows in full. */
static void truncate_to(int fits, int sent, Buffer out, MPI_Datatype send_type, Layout layout)
{
    MPI_Datatype type = element_type(layout);
    Buffer expected = laid_out(layout, sent, fits);
    for (Arrival arrival = POSTED; arrival < ARRIVALS; arrival++) {
        STEP("%d of %d elements, stride %d, arrival %d", fits, sent, layout.stride, arrival);
        Buffer in = blank(expected.len);
        MPI_Request send, recv = MPI_REQUEST_NULL;
        MPI_Status status;
        if (arrival == POSTED)
            MPI_Irecv(in.data, fits, type, prev, 0, WORLD, &recv);
        if (arrival == PERSISTENT) {
            MPI_Recv_init(in.data, fits, type, prev, 0, WORLD, &recv);
            MPI_Start(&recv);
        }
        MPI_Barrier(WORLD);
        MPI_Isend(out.data, sent, send_type, next, 0, WORLD, &send);
        int error = recv != MPI_REQUEST_NULL ? MPI_Wait(&recv, &status)
                                             : receive(arrival, in.data, fits, type, &status);
        CHECK_ERROR(error, MPI_ERR_TRUNCATE);
        CHECK_EQ(status.MPI_SOURCE, prev);
        CHECK_EQ(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);
        if (recv != MPI_REQUEST_NULL)
            MPI_Request_free(&recv);

        /* What did not fit must neither land late nor pass for the next message. */
        exchange_with_all(SHORT, WORLD);
        CHECK(memcmp(in.data, expected.data, in.len) == 0);
        RELEASE(in);
    }
    RELEASE(expected);
    MPI_Type_free(&type);
}

static void long_message_fills_the_buffer_and_writes_no_further(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    const int lengths[] = {2 * ELEMENT, SHORT, 14 * KIB, MEDIUM, LONG};
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        int sent = lengths[i] / ELEMENT, fits[] = {0, 1, sent / 2, sent - 1};
        for (int from = 0; from < COUNT_OF(LAYOUTS); from++) {
            Buffer out = laid_out(LAYOUTS[from], sent, sent);
            MPI_Datatype type = element_type(LAYOUTS[from]);
            for (int to = 0; to < COUNT_OF(LAYOUTS); to++)
                for (int fit = 0; fit < COUNT_OF(fits); fit++)
                    truncate_to(fits[fit], sent, out, type, LAYOUTS[to]);
            MPI_Type_free(&type);
            RELEASE(out);
        }
    }
}

CASES(CASE(long_message_fills_the_buffer_and_writes_no_further))
