/* A stand-in for libcuda.so.1, with what Open MPI 5.0's accelerator/cuda component calls.
 *
 * A device address is a PROT_NONE mapping, so a host load or store faults and a system call gives EFAULT.
 * Its bytes are in a second mapping that only the copy routines know. All copies end before they return. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef unsigned long long CUdeviceptr;
typedef void *CUcontext;

enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_SUPPORTED = 801 };
enum { CONTEXT = 1, MEMORY_TYPE = 2, IS_MANAGED = 8, BUFFER_ID = 7 };
enum { DEVICE_MEMORY = 2 };

struct block {
    CUdeviceptr address;
    size_t len;
    char *bytes;
    unsigned long long id;
    struct block *next;
};

static struct block *blocks;
static unsigned long long last_id;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Its address stands for the one context, and for every stream and event. */
static char handle;

/* A copy of the entry, whose `len` is 0 for host memory. */
static struct block find(CUdeviceptr address)
{
    struct block found = {0};
    pthread_mutex_lock(&lock);
    for (struct block *block = blocks; block; block = block->next)
        if (address - block->address < block->len)
            found = *block;
    pthread_mutex_unlock(&lock);
    return found;
}

int cuMemAlloc_v2(CUdeviceptr *address, size_t len)
{
    if (len == 0)
        return INVALID_VALUE;
    struct block *block = malloc(sizeof *block);
    char *bytes = calloc(1, len);
    void *forbidden = block && bytes ? mmap(NULL, len, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;
    if (forbidden == MAP_FAILED) {
        free(block), free(bytes);
        return OUT_OF_MEMORY;
    }
    *address = (CUdeviceptr)forbidden;
    pthread_mutex_lock(&lock);
    *block = (struct block){*address, len, bytes, ++last_id, blocks};
    blocks = block;
    pthread_mutex_unlock(&lock);
    return SUCCESS;
}

int cuMemFree_v2(CUdeviceptr address)
{
    pthread_mutex_lock(&lock);
    struct block **link = &blocks;
    while (*link && (*link)->address != address)
        link = &(*link)->next;
    struct block *block = *link;
    if (block)
        *link = block->next;
    pthread_mutex_unlock(&lock);
    if (!block)
        return INVALID_VALUE;
    munmap((void *)address, block->len);
    free(block->bytes), free(block);
    return SUCCESS;
}

/* Where the bytes are, or NULL if they run past the end of a block. */
static char *bytes_of(CUdeviceptr address, size_t len)
{
    struct block block = find(address);
    if (block.len == 0)
        return (char *)address;
    return len <= block.len - (address - block.address) ? block.bytes + (address - block.address) : NULL;
}

int cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t len)
{
    char *target = bytes_of(to, len), *source = bytes_of(from, len);
    if (!target || !source)
        return INVALID_VALUE;
    memmove(target, source, len);
    return SUCCESS;
}

int cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t len, void *stream) { return cuMemcpy(to, from, len); }

int cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *len, CUdeviceptr address)
{
    struct block block = find(address);
    if (base)
        *base = block.address;
    if (len)
        *len = block.len;
    return block.len ? SUCCESS : INVALID_VALUE;
}

static int describe(void *value, int attribute, struct block block)
{
    switch (attribute) {
    case CONTEXT: *(CUcontext *)value = block.len ? &handle : NULL; return SUCCESS;
    case MEMORY_TYPE: *(unsigned *)value = block.len ? DEVICE_MEMORY : 0; return SUCCESS;
    case IS_MANAGED: *(unsigned *)value = 0; return SUCCESS;
    case BUFFER_ID: *(unsigned long long *)value = block.id; return SUCCESS;
    default: return INVALID_VALUE;
    }
}

int cuPointerGetAttribute(void *value, int attribute, CUdeviceptr address)
{
    struct block block = find(address);
    return block.len ? describe(value, attribute, block) : INVALID_VALUE;
}

/* Unlike the call for one attribute, this gives zeros for host memory. */
int cuPointerGetAttributes(unsigned count, int *attributes, void **values, CUdeviceptr address)
{
    struct block block = find(address);
    for (unsigned at = 0; at < count; at++)
        if (describe(values[at], attributes[at], block) != SUCCESS)
            return INVALID_VALUE;
    return SUCCESS;
}

int cuInit(unsigned flags) { return SUCCESS; }
int cuDeviceGetCount(int *count) { return *count = 1, SUCCESS; }
int cuDeviceGet(int *device, int ordinal) { return *device = 0, SUCCESS; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { return *value = 0, SUCCESS; }
int cuDeviceCanAccessPeer(int *can, int device, int peer) { return *can = 0, SUCCESS; }
int cuDeviceGetPCIBusId(char *id, int len, int device) { return snprintf(id, len, "0000:00:00.0"), SUCCESS; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active) { return *flags = 0, *is_active = 1, SUCCESS; }
int cuDevicePrimaryCtxRetain(CUcontext *context, int device) { return *context = &handle, SUCCESS; }
int cuCtxGetCurrent(CUcontext *context) { return *context = &handle, SUCCESS; }
int cuCtxSetCurrent(CUcontext context) { return SUCCESS; }
int cuCtxPushCurrent_v2(CUcontext context) { return SUCCESS; }
int cuCtxPopCurrent_v2(CUcontext *context) { return context ? cuCtxGetCurrent(context) : SUCCESS; }
int cuCtxGetDevice(int *device) { return *device = 0, SUCCESS; }
int cuStreamCreate(void **stream, unsigned flags) { return *stream = &handle, SUCCESS; }
int cuStreamSynchronize(void *stream) { return SUCCESS; }
int cuStreamDestroy_v2(void *stream) { return SUCCESS; }
int cuEventCreate(void **event, unsigned flags) { return *event = &handle, SUCCESS; }
int cuEventRecord(void *event, void *stream) { return SUCCESS; }
int cuEventQuery(void *event) { return SUCCESS; }
int cuEventDestroy_v2(void *event) { return SUCCESS; }
int cuPointerSetAttribute(const void *value, int attribute, CUdeviceptr address) { return SUCCESS; }
int cuMemHostRegister_v2(void *start, size_t len, unsigned flags) { return SUCCESS; }
int cuMemHostUnregister(void *start) { return SUCCESS; }

/* There are no pools, no mapped allocations and no sharing between processes. */
#define UNSUPPORTED(name) int name(void) { return NOT_SUPPORTED; }
UNSUPPORTED(cuMemGetAccess)
UNSUPPORTED(cuMemGetAllocationPropertiesFromHandle)
UNSUPPORTED(cuMemPoolGetAccess)
UNSUPPORTED(cuMemRelease)
UNSUPPORTED(cuMemRetainAllocationHandle)
