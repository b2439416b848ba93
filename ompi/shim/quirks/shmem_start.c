/* Keeps Open MPI's start-up from refusing the heap's size, and from taking the program's signals.
 *
 * Releases: 4.1 and 5.0.
 * Test: tests/shmem, `each_variable_sets_the_size` and `the_program_keeps_its_signal_handlers`. */
#include "shmem/parts.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>

#include "ompi/runtime/mpiruntime.h"
#include "opal/mca/base/mca_base_var.h"
#include "opal/runtime/opal_params.h"

enum choice { OTHER_SPML, ANY_SPML, THIS_SPML };

/* The SPML's framework has yet to register this parameter, and will do so in the same way. */
static enum choice job_asks_for(void)
{
    static char *selection;
    /* Only a tool that lists parameters has it already. */
    if (mca_base_var_find("oshmem", "spml", NULL, NULL) >= 0)
        return OTHER_SPML;
    int index = mca_base_var_register("oshmem", "spml", NULL, NULL, NULL, MCA_BASE_VAR_TYPE_STRING, NULL,
                                      0, MCA_BASE_VAR_FLAG_SETTABLE, OPAL_INFO_LVL_2,
                                      MCA_BASE_VAR_SCOPE_ALL_EQ, &selection);
    if (index < 0)
        return OTHER_SPML;
    bool is_open = !selection || !*selection || (*selection == '^' && !strstr(selection, "rucx"));
    enum choice choice = is_open ? ANY_SPML : strcmp(selection, "rucx") == 0 ? THIS_SPML : OTHER_SPML;
    mca_base_var_deregister(index);
    return choice;
}

/* Stands for liboshmem's getenv. The SPML reads these variables itself. Open MPI would read them first,
 * and fail without naming them on the fractions that the standard allows. */
static char *getenv_but_heap_size(const char *name)
{
    bool is_heap_size = strcmp(name, SHMEM_HEAP_SIZE) == 0 || strcmp(name, OSHMEM_ENV_SYMMETRIC_SIZE) == 0;
    return is_heap_size ? NULL : getenv(name);
}

/* Stands for liboshmem's signal, by which shmem_init takes SIGTERM and SIGUSR1 and never needs them. */
static sighandler_t handle_if_unhandled(int number, sighandler_t handler)
{
    struct sigaction current;
    bool is_handled = sigaction(number, NULL, &current) == 0 && current.sa_handler != SIG_DFL;
    return is_handled ? current.sa_handler : signal(number, handler);
}

/* UCX takes SIGSEGV and SIGHUP, among others, as soon as a component such as osc/ucx is loaded. A job
 * that names no PML may have loaded pml/ucx already, and UCX then has to give back what it has taken. */
static void keep_handlers_from_ucx(void)
{
    setenv("UCX_ERROR_SIGNALS", "", false);
    setenv("UCX_DEBUG_SIGNO", "0", false);
    void *ucs = rucx_loaded_library("libucs.so", 0);
    void (*give_back)(int) = ucs ? dlsym(ucs, "ucs_debug_disable_signal") : NULL;
    Dl_info its, handlers;
    if (!give_back || !dladdr(give_back, &its))
        return;
    for (int number = 1; number < SIGRTMIN; number++) {
        struct sigaction taken, restored;
        if (sigaction(number, NULL, &taken) != 0 || !dladdr(taken.sa_handler, &handlers) ||
            handlers.dli_fbase != its.dli_fbase)
            continue;
        give_back(number);
        /* Where the program had no handler, UCX's backtrace is better than none. */
        if (sigaction(number, NULL, &restored) == 0 && restored.sa_handler == SIG_DFL)
            sigaction(number, &taken, NULL);
    }
}

/* An interpreter may load liboshmem only after MPI has started. It lies beside libmpi. */
static bool load_liboshmem(void)
{
    Dl_info libmpi;
    char path[PATH_MAX];
    if (!dladdr(ompi_mpi_abort, &libmpi))
        return false;
    int len = basename(libmpi.dli_fname) - libmpi.dli_fname;
    snprintf(path, sizeof path, "%.*s" RUCX_LIBOSHMEM ".40", len, libmpi.dli_fname);
    return dlopen(path, RTLD_LAZY) != NULL;
}

/* The PML's framework or coll's loads this library while MPI or a session starts, before any SPML. */
void rucx_prepare_for_shmem(void)
{
    bool is_loaded = rucx_loaded_library(RUCX_LIBOSHMEM, 0);
    bool sizes_heap = getenv(SHMEM_HEAP_SIZE) || getenv(OSHMEM_ENV_SYMMETRIC_SIZE);
    if (!(is_loaded || sizes_heap) || !opal_initialized || ompi_mpi_state >= OMPI_MPI_STATE_INIT_COMPLETED ||
        job_asks_for() != THIS_SPML || !(is_loaded || load_liboshmem()))
        return;
    rucx_note_mpi_start();
    rucx_rebind(RUCX_LIBOSHMEM, "getenv", getenv_but_heap_size);
    keep_handlers_from_ucx();
}

void rucx_shmem_become_default(void)
{
    if (!rucx_loaded_library(RUCX_LIBOSHMEM, 0) || !opal_initialized || job_asks_for() != ANY_SPML)
        return;
    setenv("OMPI_MCA_spml", "rucx", true);
    rucx_prepare_for_shmem();
}

void rucx_exclude_rivals(void)
{
    /* No other atomic component works with this SPML. Another sshmem does, but only by frames. */
    const char *sshmem = getenv("OMPI_MCA_sshmem");
    if (!sshmem || !*sshmem || (*sshmem == '^' ? !strstr(sshmem, "rucx") : strstr(sshmem, "ucx") != NULL))
        setenv("OMPI_MCA_sshmem", "rucx", true);
    setenv("OMPI_MCA_atomic", "rucx", true);
    rucx_rebind(RUCX_LIBOSHMEM, "signal", handle_if_unhandled);
}
