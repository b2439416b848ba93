/* Peers that are alive and make no MPI call for five timeouts. Each rank of the first half waits
 * for one of the second, in a way of its own. The argument is `computing` or `stopped`. */
#include "lab.h"
#include "sockets.h"

static bool waits;
static int partner;

static void shake_hands(void)
{
    Transfer send = start_send(TINY, 0, partner, 0, WORLD);
    recv_payload(TINY, 0, partner, 0, WORLD);
    finish_send(&send);
}

static void receive_from_a_stranger(void)
{
    if (!waits)
        fall_silent();
    (waits ? recv_payload : send_payload)(LONG, 1, partner, 0, WORLD);
}

static void send_to_a_stranger(void)
{
    if (!waits)
        fall_silent();
    FOR_EACH_SIZE(len)
        (waits ? send_payload : recv_payload)(len, 2, partner, 0, WORLD);
}

static void receive_from_an_acquaintance(void)
{
    shake_hands();
    receive_from_a_stranger();
}

/* The sender leaves with its first send, and so its connection, half made. */
static void receive_during_the_handshake(void)
{
    if (waits) {
        await("started", partner);
        recv_payload(SHORT, 3, partner, 0, WORLD);
    } else {
        Transfer send = start_send(SHORT, 3, partner, 0, WORLD);
        announce("started", rank);
        fall_silent();
        finish_send(&send);
    }
}

/* The receiver asks for the data, and leaves before any has been sent. */
static void send_into_a_full_socket(void)
{
    enum { LEN = 32 * MIB };
    shake_hands();
    if (waits) {
        Transfer send = start_send(LEN, 4, partner, 0, WORLD);
        while (!is_announced("probed", partner))
            is_complete(send.request);
        /* Merely leaving MPI would let the progress thread send it all while the receiver polls. */
        shell("kill -STOP $PPID; touch left.%d; until [ -e matched.%d ]; do sleep 0.01; done; kill -CONT $PPID",
              rank, partner);
        for (int i = 0; i < 1000; i++, usleep(2000))
            CHECK(!is_complete(send.request));
        CHECK(has_unsent_bytes());
        finish_send(&send);
    } else {
        MPI_Probe(partner, 0, WORLD, MPI_STATUS_IGNORE);
        announce("probed", rank);
        await("left", partner);
        Transfer recv = start_recv(LEN, partner, 0, WORLD);
        poll_for(0.05);
        /* Only a receiver that is stopped leaves its socket full. */
        shell("kill -STOP $PPID; touch matched.%d; sleep %d; kill -CONT $PPID", rank, SILENCE);
        finish_recv(&recv, LEN, 4);
    }
}

static void flood_with_short_messages(void)
{
    shake_hands();
    if (!waits)
        fall_silent();
    for (int i = 0; i < 1000; i++)
        (waits ? send_payload : recv_payload)(16 * KIB, i, partner, 0, WORLD);
}

static void silent_peers_are_alive(void)
{
    static const Case ways[] = {
        CASE(receive_from_a_stranger),      CASE(send_to_a_stranger),
        CASE(receive_from_an_acquaintance), CASE(receive_during_the_handshake),
        CASE(send_into_a_full_socket),      CASE(flood_with_short_messages),
    };
    int pairs = COUNT_OF(ways);
    CHECK_EQ(size, 2 * pairs);
    waits = rank < pairs;
    partner = (rank + pairs) % size;
    STEP("%s", ways[rank % pairs].name);
    meet("ready");
    ways[rank % pairs].run();
    shake_hands();
}

CASES(CASE(silent_peers_are_alive))
