package org.openucx.jucx.ucp;

/** The kinds that {@link Native#start} takes, as operations.rs numbers them. The target is a connection unless another is named. */
final class Operation {
    /** The first argument is the tag. */
    static final int SEND_TAGGED = 0;
    /** It has no target. The arguments are the tag and its mask. */
    static final int RECEIVE_TAGGED = 1;
    /** The target is a claimed message. */
    static final int RECEIVE_CLAIMED = 2;
    static final int SEND_STREAM = 3;
    static final int RECEIVE_STREAM = 4;
    static final int FILL_FROM_STREAM = 5;
    /** In this and the next two, the arguments are the header's address, and its length above the 16 bits of the id. */
    static final int SEND_ACTIVE = 6;
    static final int SEND_ACTIVE_INLINE = 7;
    static final int SEND_ACTIVE_ON_DEMAND = 8;
    /** The target is an active message's offer. */
    static final int FETCH = 9;
    /** In this and the next, the target is a remote region, and the first argument an offset. */
    static final int PUT = 10;
    static final int GET = 11;
    /** It has no target. */
    static final int FLUSH_ACCESSES = 12;
    static final int FLUSH = 13;
    static final int CLOSE = 14;
    static final int ABORT = 15;
    /** A request that Java ends itself, when its parts have. */
    static final int COMPOUND = -1;

    private Operation() { }

    static boolean receives(int kind) {
        return receivesTagged(kind) || readsStream(kind) || kind == FETCH;
    }

    static boolean receivesTagged(int kind) {
        return kind == RECEIVE_TAGGED || kind == RECEIVE_CLAIMED;
    }

    static boolean readsStream(int kind) {
        return kind == RECEIVE_STREAM || kind == FILL_FROM_STREAM;
    }

    static boolean sendsActive(int kind) {
        return kind >= SEND_ACTIVE && kind <= SEND_ACTIVE_ON_DEMAND;
    }
}
