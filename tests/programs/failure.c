/* Ranks that die, or only seem to. */
#include "common.h"

#include <signal.h>

/* Keeps messages of every size in flight until the job is killed. */
static void talk_forever(void)
{
    exchange_every_size(WORLD);
    announce("talking", rank);
    for (;;)
        exchange_every_size(WORLD);
}

/* The child holds whatever it inherits until the parent's death has been reported. */
static void leave_a_child(void)
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        await("reported", 0);
        _exit(0);
    }
}

enum { STRANGER = 1, WITH_A_CHILD = 2 };

/* Rank 1 dies, and only rank 0 returns. A stranger has never spoken to it. */
static void lose_rank_one_as(int how)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (!(how & STRANGER))
        exchange_with_all(TINY, WORLD);
    if (rank == 1 && how & WITH_A_CHILD)
        leave_a_child();
    announce("ready", rank);
    if (rank == 1) {
        await("ready", 0);
        raise(SIGKILL);
    }
    await("ready", 1);
}

static void lose_rank_one(void)
{
    lose_rank_one_as(0);
}

/* mpirun's exit status says nothing once a rank has died, and MPI_Finalize would wait for it. */
static void expect_failure(int error)
{
    CHECK(error != MPI_SUCCESS);
    puts("the call failed");
    fflush(stdout);
    announce("reported", 0);
    _exit(0);
}

static void receive_fails(int how)
{
    lose_rank_one_as(how);
    expect_failure(MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE));
}

static void receive_from_a_killed_peer_fails(void)
{
    receive_fails(0);
}

static void receive_from_a_killed_stranger_fails(void)
{
    receive_fails(STRANGER);
}

/* By now the launcher has forgotten the process. */
static void receive_from_a_long_dead_stranger_fails(void)
{
    lose_rank_one_as(STRANGER);
    sleep(1);
    expect_failure(MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE));
}

static void receive_from_a_killed_peer_with_a_live_child_fails(void)
{
    receive_fails(WITH_A_CHILD);
}

static void receive_from_a_killed_stranger_with_a_live_child_fails(void)
{
    receive_fails(STRANGER | WITH_A_CHILD);
}

static void wait_for_a_killed_peer_fails(void)
{
    lose_rank_one();
    Transfer recv = start_recv(LONG, 1, 0, WORLD);
    expect_failure(MPI_Wait(&recv.request, MPI_STATUS_IGNORE));
}

static void probe_of_a_killed_peer_fails(void)
{
    lose_rank_one();
    expect_failure(MPI_Probe(1, 0, WORLD, MPI_STATUS_IGNORE));
}

static void pending_send_to_a_killed_peer_fails(void)
{
    lose_rank_one();
    Buffer out = filled(LONG, 0);
    expect_failure(MPI_Send(BYTES(out), 1, 0, WORLD));
}

/* Twice as long as it takes to notice a dead peer. */
enum { SILENT_SECONDS = 4 };

static void computing_peer_is_alive(void)
{
    exchange_with_all(TINY, WORLD);
    if (rank == 1)
        sleep(SILENT_SECONDS);
    exchange_with_all(LONG, WORLD);
}

static void stopped_peer_is_alive(void)
{
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 1, WORLD);
    MPI_Barrier(WORLD);
    if (rank == 1) {
        announce("stopping", 0);
        raise(SIGSTOP);
        recv_payload(LONG, 0, 0, 0, WORLD);
        send_payload(LONG, 1, 0, 0, WORLD);
        return;
    }
    Transfer send = start_send(LONG, 0, 1, 0, WORLD), recv = start_recv(LONG, 1, 0, WORLD);
    poll_until("stopping", 0);
    poll_for(SILENT_SECONDS);
    CHECK(!is_complete(recv.request));
    CHECK_EQ(kill(pid, SIGCONT), 0);
    finish_send(&send);
    finish_recv(&recv, LONG, 1);
}

CASES(CASE(talk_forever), CASE(receive_from_a_killed_peer_fails),
      CASE(receive_from_a_killed_stranger_fails), CASE(receive_from_a_long_dead_stranger_fails),
      CASE(receive_from_a_killed_peer_with_a_live_child_fails),
      CASE(receive_from_a_killed_stranger_with_a_live_child_fails),
      CASE(wait_for_a_killed_peer_fails), CASE(probe_of_a_killed_peer_fails),
      CASE(pending_send_to_a_killed_peer_fails), CASE(computing_peer_is_alive),
      CASE(stopped_peer_is_alive))
