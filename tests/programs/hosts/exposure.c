/* Whether a rank can be reached from other hosts. */
#include "sockets.h"

static void count_open_addresses(int expected)
{
    int count = 0;
    FOR_EACH_SOCKET(it)
        count += it->listens && strncmp(it->host, "127.", 4) != 0 && strcmp(it->host, "::1") != 0;
    CHECK_EQ(count > 0, expected);
}

static void stays_on_loopback(void)
{
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    exchange_every_size(copy);
    MPI_Comm_free(&copy);
    count_open_addresses(false);
}

/* The child speaks first, to a rank that names no source and has had no word from it. */
static void meet_child_on(const char *host, bool is_elsewhere)
{
    char program[4096] = "", *args[] = {"child", is_elsewhere ? "elsewhere" : "here", NULL};
    MPI_Info placement;
    MPI_Comm inter;
    CHECK(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    MPI_Info_create(&placement);
    MPI_Info_set(placement, "host", host);
    MPI_Comm_spawn(program, args, 1, placement, 0, WORLD, &inter, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&placement);
    count_open_addresses(is_elsewhere);
    if (rank == size - 1) {
        MPI_Probe(MPI_ANY_SOURCE, 0, inter, MPI_STATUS_IGNORE);
        recv_payload(LONG, 0, 0, 0, inter);
    }
    MPI_Comm_disconnect(&inter);
}

static void child(void)
{
    MPI_Comm inter;
    int parents;
    MPI_Comm_get_parent(&inter);
    MPI_Comm_remote_size(inter, &parents);
    count_open_addresses(strcmp(case_args[0], "elsewhere") == 0);
    send_payload(LONG, 0, parents - 1, 0, inter);
    MPI_Comm_disconnect(&inter);
}

/* The arguments are this host and, if a child is to run there too, another. */
static void opens_for_a_child_elsewhere(void)
{
    meet_child_on(case_args[0], false);
    if (case_args[1] != NULL)
        meet_child_on(case_args[1], true);
}

CASES(CASE(stays_on_loopback), CASE(opens_for_a_child_elsewhere), CASE(child))
