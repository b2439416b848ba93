/* The kinds of memory that the CUDA driver hands out. The driver is loaded at run time, so building needs no CUDA. */
#ifndef CUDA_H
#define CUDA_H

#include "common.h"

#include <dlfcn.h>

static void *driver;

/* Calls the driver's routine of that name, which must succeed. Every argument here has the size of a register. */
#define CU(name, ...) CHECK_EQ(((int (*)())driver_routine(#name))(__VA_ARGS__), 0)

static inline void *driver_routine(const char *name)
{
    void *routine = dlsym(driver, name);
    if (routine == NULL)
        FAIL("the driver lacks %s", name);
    return routine;
}

static inline void start_driver(void)
{
    void *context;
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK(driver != NULL);
    CU(cuInit, 0);
    CU(cuDevicePrimaryCtxRetain, &context, 0);
    CU(cuCtxSetCurrent, context);
}

/* Device memory that is mapped by hand, as the allocators of PyTorch and NCCL do. */
static inline void *map_on_device(size_t len)
{
    enum { GRANULE = 2 * MIB, PINNED = 1, ON_DEVICE = 1, READ_WRITE = 3 };
    struct {
        int type, handle_types, location_type, location_id;
        uint64_t unused[2];
    } properties = {.type = PINNED, .location_type = ON_DEVICE};
    struct {
        int location_type, location_id, flags;
    } access = {ON_DEVICE, 0, READ_WRITE};
    void *address;
    uint64_t handle, zero = 0;
    len = (len + GRANULE - 1) / GRANULE * GRANULE;
    CU(cuMemCreate, &handle, len, &properties, zero);
    CU(cuMemAddressReserve, &address, len, zero, zero, zero);
    CU(cuMemMap, address, len, zero, handle, zero);
    CU(cuMemSetAccess, address, len, &access, zero + 1);
    return address;
}

/* The processor can reach the kinds managed, pinned and registered, and not the others. Nothing is freed. */
static inline uint8_t *allocate(const char *kind, size_t len)
{
    enum { ATTACH_GLOBAL = 1 };
    void *address = NULL;
    if (strcmp(kind, "device") == 0) {
        CU(cuMemAlloc_v2, &address, len);
    } else if (strcmp(kind, "pool") == 0) {
        CU(cuMemAllocAsync, &address, len, NULL);
        CU(cuStreamSynchronize, NULL);
    } else if (strcmp(kind, "mapped") == 0) {
        address = map_on_device(len);
    } else if (strcmp(kind, "managed") == 0) {
        CU(cuMemAllocManaged, &address, len, ATTACH_GLOBAL);
    } else if (strcmp(kind, "pinned") == 0) {
        CU(cuMemAllocHost_v2, &address, len);
    } else {
        CHECK(strcmp(kind, "registered") == 0);
        CHECK_EQ(posix_memalign(&address, 4 * KIB, len), 0);
        CU(cuMemHostRegister_v2, address, len, 0);
    }
    return address;
}

/* Copies by the driver, between any kinds, and waits for the end. */
static inline void copy_by_driver(void *to, const void *from, size_t len)
{
    CU(cuMemcpy, to, from, len);
    CU(cuStreamSynchronize, NULL);
}

#endif
