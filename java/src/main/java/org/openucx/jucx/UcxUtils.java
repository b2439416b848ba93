package org.openucx.jucx;

import java.nio.ByteBuffer;

import org.rucx.jucx.DirectBuffers;

/** Raw addresses. Nothing checks them, and an address does not keep its buffer from being collected. */
public class UcxUtils {
    private UcxUtils() { }

    /** Returns a buffer over that memory, of up to 2 GiB. */
    public static ByteBuffer getByteBufferView(long address, long length) {
        return DirectBuffers.view(address, length);
    }

    /** Returns the address of the byte at a direct buffer's position. */
    public static long getAddress(ByteBuffer buffer) {
        return DirectBuffers.base(buffer) + buffer.position();
    }
}
