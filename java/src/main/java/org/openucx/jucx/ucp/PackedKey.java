package org.openucx.jucx.ucp;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/**
 * A remote key as it travels. rucx's keys count from a region's start, so 16 bytes go before one: a mark, a byte for the accesses
 * that are allowed, and the region's address. A key without them comes from Rust, and its region's addresses start at 0.
 */
final class PackedKey {
    static final int MAY_GET = 1;
    static final int MAY_PUT = 2;

    private static final byte[] MARK = "JUCXKEY".getBytes(StandardCharsets.US_ASCII);
    private static final int PREFIX_BYTES = MARK.length + 1 + Long.BYTES;

    /** All of rucx's keys are equally long. */
    private static final int KEY_BYTES = measureKey();

    final int access;
    final long base;
    final byte[] key;

    PackedKey(int access, long base, byte[] key) {
        this.access = access;
        this.base = base;
        this.key = key;
    }

    private static int measureKey() {
        long key = Native.newKey(1);
        try {
            return Native.keyBytes(key).length;
        } finally {
            Native.freeKey(key);
        }
    }

    /** Reads the key at the buffer's position, which anything may follow. */
    static PackedKey read(ByteBuffer buffer) {
        byte[] bytes = Arguments.bytesFrom(buffer, buffer.position(), PREFIX_BYTES + KEY_BYTES);
        if (bytes.length < PREFIX_BYTES || !Arrays.equals(Arrays.copyOf(bytes, MARK.length), MARK)) {
            return new PackedKey(MAY_GET | MAY_PUT, 0, Arrays.copyOf(bytes, Math.min(bytes.length, KEY_BYTES)));
        }
        long base = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).getLong(MARK.length + 1);
        return new PackedKey(bytes[MARK.length], base, Arrays.copyOfRange(bytes, PREFIX_BYTES, bytes.length));
    }

    ByteBuffer write() {
        ByteBuffer bytes = ByteBuffer.allocate(PREFIX_BYTES + key.length).order(ByteOrder.LITTLE_ENDIAN);
        return Arguments.directCopy(bytes.put(MARK).put((byte) access).putLong(base).put(key).array());
    }
}
