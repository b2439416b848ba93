package org.openucx.jucx.ucp;

import java.util.concurrent.atomic.AtomicIntegerFieldUpdater;
import java.util.concurrent.locks.LockSupport;

/**
 * A lock for short sections that costs one locked instruction, where a monitor costs two. A thread that polls in a loop gives
 * way to one that waits. It is not reentrant, and none of the program's code runs under it.
 */
final class WorkerLock {
    private static final AtomicIntegerFieldUpdater<WorkerLock> HELD = AtomicIntegerFieldUpdater.newUpdater(WorkerLock.class, "held");
    private static final int SPINS = 2000;
    private static final int YIELDS = 200;
    private static final long NAP_NANOS = 50_000;

    private volatile int held;
    private volatile boolean isWanted;

    boolean tryLock() {
        return !isWanted && HELD.compareAndSet(this, 0, 1);
    }

    void lock() {
        if (!tryLock()) {
            waitForTurn();
        }
    }

    /** A release store, which pairs with the next holder's compare-and-set. */
    void unlock() {
        HELD.lazySet(this, 0);
    }

    /** One thread spins, and the others queue at the monitor. */
    private synchronized void waitForTurn() {
        isWanted = true;
        for (long tries = 0; held != 0 || !HELD.compareAndSet(this, 0, 1); tries++) {
            if (tries > SPINS + YIELDS) {
                LockSupport.parkNanos(NAP_NANOS);
            } else if (tries > SPINS) {
                Thread.yield();
            }
        }
        isWanted = false;
    }
}
