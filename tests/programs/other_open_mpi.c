/* Makes this process's Open MPI look like another build, before it loads any component. */
#include "opal_config.h"

#include "opal/class/opal_object.h"

#include <mpi.h>
#include <stdio.h>
#include <string.h>

extern opal_class_t ompi_communicator_t_class;

static int major = OPAL_MAJOR_VERSION;

int PMPI_Get_library_version(char *version, int *length)
{
    *length = sprintf(version, "Open MPI v%d.%d.6, package: test", major, OPAL_MINOR_VERSION);
    return MPI_SUCCESS;
}

int main(int argc, char **argv)
{
    /* Open MPI only allocates a little more for this, so it still works. */
    if (strcmp(argv[1], "larger_communicator") == 0)
        ompi_communicator_t_class.cls_sizeof += 32;
    if (strcmp(argv[1], "other_series") == 0)
        major = 3;
    MPI_Init(&argc, &argv);
    MPI_Allreduce(MPI_IN_PLACE, &argc, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return MPI_Finalize();
}
