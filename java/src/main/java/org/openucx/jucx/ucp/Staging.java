package org.openucx.jucx.ucp;

import org.openucx.jucx.UcxParams;

/** One block in the place of a list of buffers, since the engine takes only one. */
final class Staging {
    final long block;
    final long length;

    private final long[] addresses;
    private final long[] sizes;
    private final boolean isReceived;

    Staging(long[] addresses, long[] sizes, boolean isReceived) {
        UcxParams.checkArraySizes(addresses, sizes);
        this.addresses = addresses.clone();
        this.sizes = sizes.clone();
        this.isReceived = isReceived;
        long total = 0;
        for (int part = 0; part < sizes.length; part++) {
            Arguments.checkRange(this.addresses[part], this.sizes[part]);
            total += this.sizes[part];
            if (total < 0) {
                throw Status.invalid("the sizes add up to more than a long holds");
            }
        }
        length = total;
        block = Native.allocate(total);
        if (!isReceived) {
            copy(total);
        }
    }

    /** Must be called once, with the length of what the operation has received. That of a truncated message is too long. */
    void end(long moved) {
        if (isReceived) {
            copy(Math.min(moved, length));
        }
        Native.free(block);
    }

    private void copy(long count) {
        long offset = 0;
        for (int part = 0; offset < count; part++) {
            long size = Math.min(sizes[part], count - offset);
            if (isReceived) {
                Native.copy(block + offset, addresses[part], size);
            } else {
                Native.copy(addresses[part], block + offset, size);
            }
            offset += size;
        }
    }
}
