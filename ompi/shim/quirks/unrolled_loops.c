/* The convertor's loops for short blocks round a stride down to whole elements, and so misplace data. It
 * does without them when it takes the buffer for a device's.
 *
 * Releases: 5.0.
 * Test: tests/mpi, `the_convertor_agrees_with_mpi_pack_in_small_eager_fragments`. */
#include "shim.h"

#include "opal/datatype/opal_convertor.h"

static void *copy_bytes(void *to, const void *from, size_t len, opal_convertor_t *convertor)
{
    return memcpy(to, from, len);
}

void rucx_avoid_unrolled_loops(opal_convertor_t *convertor)
{
    if (opal_convertor_on_device(convertor))
        return;
    convertor->flags |= CONVERTOR_ACCELERATOR;
    convertor->cbmemcpy = copy_bytes;
}
