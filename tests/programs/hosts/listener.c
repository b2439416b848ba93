/* Rank 1 pesters rank 0, which goes on talking to rank 2. Rank 3 connects last, past the crowd. */
#include "visitors.h"

enum { HOST, PEST, FRIEND, LATECOMER };

static void trade_every_size(int peer)
{
    FOR_EACH_SIZE(len) {
        Transfer send = start_send(len, rank, peer, 0, WORLD);
        recv_payload(len, peer, peer, 0, WORLD);
        finish_send(&send);
    }
}

static void receive_visitors(void)
{
    Socket listener = own_listener();
    MPI_Send(&listener, sizeof listener, MPI_BYTE, PEST, 0, WORLD);
    trade_every_size(FRIEND);
    /* Anything that passed for a message from the pest would land here. */
    Transfer bait = start_recv(LONG, PEST, MPI_ANY_TAG, WORLD);
    Usage before = own_usage();
    announce("measured", 0);
    for (int goes_on = 1; goes_on;) {
        goes_on = !is_announced("pestered", 0);
        MPI_Send(&goes_on, 1, MPI_INT, FRIEND, 0, WORLD);
        trade_every_size(FRIEND);
        poll_for(0.01);
        check_bounded_since(before);
    }
    announce("checked", 0);
    trade_every_size(LATECOMER);
    CHECK(!is_complete(bait.request));
    CHECK_UNTOUCHED(bait.buffer.data, LONG);
    MPI_Cancel(&bait.request);
    MPI_Wait(&bait.request, MPI_STATUS_IGNORE);
    CHECK(!is_waiting(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD));
    announce("done", 0);
}

static void visitors_change_nothing(void)
{
    Socket listener;
    switch (rank) {
    case HOST:
        receive_visitors();
        break;
    case PEST:
        MPI_Recv(&listener, sizeof listener, MPI_BYTE, HOST, 0, WORLD, MPI_STATUS_IGNORE);
        poll_until("measured", 0);
        pester(&listener);
        announce("pestered", 0);
        break;
    case FRIEND:
        trade_every_size(HOST);
        for (int goes_on = 1; goes_on; trade_every_size(HOST))
            MPI_Recv(&goes_on, 1, MPI_INT, HOST, 0, WORLD, MPI_STATUS_IGNORE);
        break;
    case LATECOMER:
        await("checked", 0);
        trade_every_size(HOST);
        break;
    }
    await("done", 0);
    exchange_every_size(WORLD);
}

CASES(CASE(visitors_change_nothing))
