/* Starts and ends MPI and OpenSHMEM in the order of the arguments. */
#include "common.h"

#include <signal.h>

static const int SIGNALS[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGHUP, SIGTERM, SIGUSR1};

static void own_handler(int number) { _exit(number); }
static void finalize_mpi(void) { CHECK_EQ(MPI_Finalize(), MPI_SUCCESS); }

static int mpi_is_finalized(void)
{
    int flag;
    MPI_Finalized(&flag);
    return flag;
}

static void use_mpi(void)
{
    CHECK(!mpi_is_finalized());
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_rank(WORLD, &rank);
    exchange_with_all(MEDIUM, WORLD);
}

static void use_shmem(void)
{
    rank = shmem_my_pe(), size = shmem_n_pes();
    next = (rank + 1) % size, prev = (rank + size - 1) % size;
    FOR_EACH_PLACE(place)
        check_reachable(place.base, SHORT);
}

static int end_shmem(MPI_Comm comm, int key, void *value, void *extra)
{
    (void)comm, (void)key, (void)value, (void)extra;
    use_shmem();
    shmem_finalize();
    return MPI_SUCCESS;
}

static void end_shmem_with_mpi(void)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, end_shmem, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

static void set_handlers(void)
{
    for (int i = 0; i < COUNT_OF(SIGNALS); i++)
        sigaction(SIGNALS[i], &(struct sigaction){.sa_handler = own_handler}, NULL);
}

static void check_handlers(void)
{
    for (int i = 0; i < COUNT_OF(SIGNALS); i++) {
        struct sigaction now;
        sigaction(SIGNALS[i], NULL, &now);
        if (now.sa_handler != own_handler)
            FAIL("the handler of signal %d was replaced", SIGNALS[i]);
    }
}

int main(int argc, char **argv)
{
    for (char **step = argv + 1; step < argv + argc; step++) {
        STEP("%s", *step);
#define ON_STEP(name, action) if (strcmp(*step, name) == 0) { action; continue; }
        ON_STEP("MPI_Init", CHECK_EQ(MPI_Init(NULL, NULL), MPI_SUCCESS))
        ON_STEP("MPI_Finalize", finalize_mpi())
        ON_STEP("MPI_Finalize_at_exit", atexit(finalize_mpi))
        ON_STEP("MPI_Finalized", CHECK(mpi_is_finalized()))
        ON_STEP("shmem_init", shmem_init())
        ON_STEP("shmem_finalize", shmem_finalize())
        ON_STEP("shmem_finalize_with_MPI", end_shmem_with_mpi())
        ON_STEP("messages", use_mpi())
        ON_STEP("accesses", use_shmem())
        ON_STEP("set_handlers", set_handlers())
        ON_STEP("check_handlers", check_handlers())
        ON_STEP("_exit", _exit(0))
        ON_STEP("one_fails", if (rank == 0) exit(3); MPI_Barrier(WORLD))
        FAIL("there is no such step");
    }
    return 0;
}
