/* Telling a GPU's memory from main memory by asking the CUDA driver, where Open MPI has no framework for that. */
#include "ompi_config.h"

#include <dlfcn.h>

#include "rucx/datatype.h"

/* From the driver's binary interface. */
enum { ATTRIBUTE_MEMORY_TYPE = 2, ATTRIBUTE_IS_MANAGED = 8, MEMORY_OF_DEVICE = 2 };
static int (*get_attributes)(unsigned count, int *names, void **values, unsigned long long address);

/* A build with CUDA invites device pointers, so there the driver counts even if the program has yet to load it. */
const char *rucx_device_kind(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | (OPAL_CUDA_SUPPORT ? 0 : RTLD_NOLOAD));
    get_attributes = driver != NULL ? dlsym(driver, "cuPointerGetAttributes") : NULL;
    return get_attributes != NULL ? "cuda" : NULL;
}

bool rucx_is_on_device(const void *address)
{
    unsigned type = 0, is_managed = 0;
    int names[] = {ATTRIBUTE_MEMORY_TYPE, ATTRIBUTE_IS_MANAGED};
    void *values[] = {&type, &is_managed};
    return get_attributes != NULL && get_attributes(2, names, values, (uintptr_t)address) == 0 &&
           type == MEMORY_OF_DEVICE && !is_managed;
}
