/* MPI in an OpenSHMEM program ends once both the program and OpenSHMEM are done with it. Open MPI
 * lets whichever finalizes first end it for both.
 *
 * Releases: 4.1 and 5.0.
 * Test: tests/shmem, the orders of starting and ending in `with_mpi`. */
#include "shmem/parts.h"

#include <execinfo.h>
#include <stdlib.h>
#include <unistd.h>

#include "ompi/attribute/attribute.h"
#include "ompi/communicator/communicator.h"
#include "ompi/runtime/mpiruntime.h"

enum { MAX_FRAMES = 64 };

/* If this library is loaded too late to see who starts MPI, MPI lasts until the process exits. */
static bool program_uses_mpi = true, shmem_uses_mpi;
/* From an MPI_Finalize that has to wait for shmem_finalize, until that. */
static bool is_put_off;
static pid_t process;
static bool *has_aborted;
static int *is_in_global_exit;
static int (*original_init)(int *, char ***), (*original_init_thread)(int *, char ***, int, int *);
static int (*original_finalize)(void), (*original_finalized)(int *);

static bool is_called_from(const char *routine)
{
    void *returns[MAX_FRAMES];
    Dl_info caller;
    for (int left = backtrace(returns, MAX_FRAMES); left-- > 0;)
        if (dladdr(returns[left], &caller) && caller.dli_sname && strcmp(caller.dli_sname, routine) == 0)
            return true;
    return false;
}

/* A program may leave the MPI that it has started to shmem_finalize. One that fails must not wait for
 * its peers, and a forked child has none. */
static void finalize_at_exit(int status, void *unused)
{
    if (status == 0 && process == getpid() && !shmem_uses_mpi &&
        ompi_mpi_state == OMPI_MPI_STATE_INIT_COMPLETED)
        ompi_mpi_finalize();
}

/* The sooner this is called, the more of the program's exit handlers run before ours. */
static void expect_exit(void)
{
    static bool is_expected;
    if (!is_expected)
        on_exit(finalize_at_exit, NULL);
    is_expected = true;
}

void rucx_note_mpi_start(void)
{
    program_uses_mpi = !is_called_from("oshmem_shmem_init");
    expect_exit();
}

static int finalized(int *flag)
{
    int code = original_finalized(flag);
    if (code == MPI_SUCCESS && is_put_off)
        *flag = true;
    return code;
}

static bool may_program_join(void)
{
    return shmem_uses_mpi && !program_uses_mpi && !is_put_off;
}

static int init_for_program(int argc, char **argv, int requested, int *provided, bool may_repeat)
{
    if (!may_program_join())
        return ompi_mpi_init(argc, argv, requested, provided, may_repeat);
    program_uses_mpi = true;
    *provided = ompi_mpi_thread_provided;
    return MPI_SUCCESS;
}

static int finalize_for_program(void)
{
    /* Libraries clean up in the callbacks of these attributes, and may use or end OpenSHMEM there. */
    if (shmem_uses_mpi)
        ompi_attr_delete_all(COMM_ATTR, MPI_COMM_SELF, MPI_COMM_SELF->c_keyhash);
    program_uses_mpi = false;
    if (!shmem_uses_mpi)
        return ompi_mpi_finalize();
    is_put_off = true;
    if (!original_finalized)
        original_finalized = rucx_redirect(RUCX_LIBMPI, "PMPI_Finalized", finalized);
    return MPI_SUCCESS;
}

static int init(int *argc, char ***argv)
{
    return may_program_join() ? init_for_program(0, NULL, MPI_THREAD_SINGLE, &(int){0}, false)
                              : original_init(argc, argv);
}

static int init_thread(int *argc, char ***argv, int requested, int *provided)
{
    return may_program_join() ? init_for_program(0, NULL, requested, provided, false)
                              : original_init_thread(argc, argv, requested, provided);
}

static int finalize(void)
{
    return shmem_uses_mpi ? finalize_for_program() : original_finalize();
}

/* With both set, Open MPI's exit handler finalizes nothing. */
void rucx_shmem_disown(void)
{
    if (has_aborted)
        *has_aborted = true;
    if (is_in_global_exit)
        *is_in_global_exit = 1;
}

static int finalize_for_shmem(void)
{
    shmem_uses_mpi = is_put_off = false;
    /* While MPI runs, each further shmem_finalize, as by Open MPI's exit handler, would free
     * Open MPI's communicator once more. */
    rucx_shmem_disown();
    return program_uses_mpi ? MPI_SUCCESS : ompi_mpi_finalize();
}

void rucx_share_mpi(void)
{
    shmem_uses_mpi = true;
    process = getpid();
    has_aborted = &OSHMEM(oshmem_shmem_aborted);
    is_in_global_exit = dlsym(RTLD_DEFAULT, "oshmem_shmem_inglobalexit");
    expect_exit();
    if (!original_finalize) {
        original_init = rucx_redirect(RUCX_LIBMPI, "PMPI_Init", init);
        original_init_thread = rucx_redirect(RUCX_LIBMPI, "PMPI_Init_thread", init_thread);
        original_finalize = rucx_redirect(RUCX_LIBMPI, "PMPI_Finalize", finalize);
    }
    /* For pointers to those that were copied earlier. A libmpi that was linked with
     * -Bsymbolic-functions has no such slots. */
    rucx_rebind(RUCX_LIBMPI, "ompi_mpi_init", init_for_program);
    rucx_rebind(RUCX_LIBMPI, "ompi_mpi_finalize", finalize_for_program);
    rucx_rebind(RUCX_LIBOSHMEM, "ompi_mpi_finalize", finalize_for_shmem);
}
