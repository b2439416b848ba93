/* Starts MPI and then loads OpenSHMEM privately, as an interpreter does with two extensions. The
 * argument is `library`. */
#include <dlfcn.h>
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    void *library = dlopen(argv[argc - 1], RTLD_NOW | RTLD_LOCAL);
    int status = library ? ((int (*)(void))dlsym(library, "library_main"))() : 2;
    MPI_Finalize();
    return status;
}
