package rucx.support;

import java.nio.ByteBuffer;
import java.util.Arrays;
import org.openucx.jucx.UcxUtils;

/** Direct buffers and their parts. Nothing here moves the position of an argument. */
public final class Bytes {
    private Bytes() { }

    /** Bytes that differ by seed and do not repeat, so that a misplaced fragment shows. */
    public static ByteBuffer pattern(int size, long seed) {
        ByteBuffer buffer = ByteBuffer.allocateDirect(size + Long.BYTES);
        for (long word = seed; buffer.position() < size; ) {
            word = word * 6364136223846793005L + 1442695040888963407L;
            buffer.putLong(word);
        }
        return part(buffer, 0, size);
    }

    public static ByteBuffer part(ByteBuffer buffer, int start, int size) {
        ByteBuffer view = buffer.duplicate();
        view.limit(start + size).position(start);
        return view.slice();
    }

    /** The parts, one after another, in a new buffer. */
    public static ByteBuffer joined(ByteBuffer... parts) {
        ByteBuffer whole = ByteBuffer.allocateDirect((int) Arrays.stream(sizes(parts)).sum());
        for (ByteBuffer part : parts) {
            whole.put(part.duplicate());
        }
        whole.flip();
        return whole;
    }

    public static ByteBuffer copyAt(long address, long size) {
        return size == 0 ? joined() : joined(UcxUtils.getByteBufferView(address, size));
    }

    public static long[] addresses(ByteBuffer... parts) {
        return Arrays.stream(parts).mapToLong(UcxUtils::getAddress).toArray();
    }

    public static long[] sizes(ByteBuffer... parts) {
        return Arrays.stream(parts).mapToLong(ByteBuffer::remaining).toArray();
    }
}
