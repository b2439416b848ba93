package org.openucx.jucx.ucp;

import java.nio.ByteBuffer;

import org.openucx.jucx.ucs.UcsConstants.MEMORY_TYPE;
import org.rucx.jucx.DirectBuffers;

/** Checks and conversions of what a program passes. */
final class Arguments {
    private static final int LAST_MESSAGE_ID = 0xffff;

    private Arguments() { }

    /** No process has memory at 0, or in the upper half of its addresses. */
    static void checkRange(long address, long length) {
        if ((address | length | address + length) < 0 || address == 0 && length > 0) {
            throw Status.invalid("there can be no buffer of " + length + " bytes at address " + address);
        }
    }

    static void checkMemoryType(int type) {
        if (type != MEMORY_TYPE.UCS_MEMORY_TYPE_HOST && type != MEMORY_TYPE.UCS_MEMORY_TYPE_UNKNOWN) {
            throw Status.unsupported("memory type " + type + " in Java, only the host's");
        }
    }

    static void check(UcpRequestParams params) {
        if (params != null) {
            checkMemoryType(params.memoryType);
        }
    }

    static void checkMessageId(int id) {
        if (id < 0 || id > LAST_MESSAGE_ID) {
            throw Status.invalid("an active message's id is from 0 to " + LAST_MESSAGE_ID + ", and not " + id);
        }
    }

    /** A read-only buffer may be a mapping that faults when it is written. */
    static long writableBase(ByteBuffer buffer) {
        if (buffer.isReadOnly()) {
            throw Status.invalid("the buffer is read-only");
        }
        return DirectBuffers.base(buffer);
    }

    /** Returns up to {@code most} bytes from {@code start} on. Like JUCX, it takes no notice of the limit. */
    static byte[] bytesFrom(ByteBuffer buffer, int start, int most) {
        ByteBuffer whole = buffer.duplicate();
        whole.clear().position(start);
        byte[] bytes = new byte[Math.min(most, whole.remaining())];
        whole.get(bytes);
        return bytes;
    }

    static ByteBuffer directCopy(byte[] bytes) {
        ByteBuffer buffer = ByteBuffer.allocateDirect(bytes.length);
        buffer.put(bytes).clear();
        return buffer;
    }
}
