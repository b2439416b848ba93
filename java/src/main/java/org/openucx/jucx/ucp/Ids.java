package org.openucx.jucx.ucp;

import java.util.concurrent.atomic.AtomicLong;

/** The numbers that {@code getNativeId} shows. */
final class Ids {
    private static final AtomicLong NEXT = new AtomicLong(1);

    private Ids() { }

    static Long next() {
        return reserve(1);
    }

    /** Returns the first of so many. */
    static long reserve(int count) {
        return NEXT.getAndAdd(count);
    }
}
