/* Loads OpenSHMEM privately, as an interpreter does with an extension. The argument is `library`. */
#include <dlfcn.h>

int main(int argc, char **argv)
{
    void *library = dlopen(argv[argc - 1], RTLD_NOW | RTLD_LOCAL);
    return library ? ((int (*)(void))dlsym(library, "library_main"))() : 2;
}
