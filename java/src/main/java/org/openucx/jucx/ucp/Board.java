package org.openucx.jucx.ucp;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

import org.rucx.jucx.DirectBuffers;

/** The memory in which native code posts events and results, as board.rs and events.rs lay it out. It is used under the worker's lock. */
final class Board {
    static final int RECORDS = 64;

    /** Its arguments are the slot, the status, the length and the tag. A failure has a text. */
    static final int ENDED = 0;
    /** The connection and the status, with a text. */
    static final int LOST = 1;
    /** The listener, the caller and its client id. The text is its address. */
    static final int CALLER = 2;
    /** The id, the connection, the block, the lengths of the header and of the data, and the offer or 0. */
    static final int MESSAGE = 3;

    private static final int RECORD_BYTES = 64;

    final long address;

    private final ByteBuffer bytes;

    Board() {
        ByteBuffer room = ByteBuffer.allocateDirect((RECORDS + 2) * RECORD_BYTES);
        long base = DirectBuffers.base(room);
        room.position((int) (-base & RECORD_BYTES - 1));
        address = base + room.position();
        bytes = room.slice().order(ByteOrder.nativeOrder());
    }

    long foundTag() {
        return bytes.getLong(0);
    }

    long foundLength() {
        return bytes.getLong(Long.BYTES);
    }

    int kind(int record) {
        return (int) bytes.getLong((record + 1) * RECORD_BYTES);
    }

    long argument(int record, int index) {
        return bytes.getLong((record + 1) * RECORD_BYTES + (index + 1) * Long.BYTES);
    }
}
