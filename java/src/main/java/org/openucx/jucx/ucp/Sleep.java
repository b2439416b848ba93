package org.openucx.jucx.ucp;

import java.util.concurrent.TimeUnit;

/** Waiting for a worker's events, in the jar or on its descriptor. Unlike rucx's own wait, it never spins. */
final class Sleep {
    /** An interrupt cannot reach native code, so it is noticed only between two sleeps. */
    private static final int SLICE_MILLIS = 50;

    /** What a thread waits for may have been done by another's progress just before the wait began. */
    private static final long LONGEST_NANOS = TimeUnit.SECONDS.toNanos(1);

    /** A wake-up that is left over from earlier fails one attempt to arm, although there is no work. */
    private static final int ARMING_ATTEMPTS = 3;

    private final Engine engine;
    private boolean isArmed;
    private int sleepers;
    private int signals;
    private int signalsSeen;

    Sleep(Engine engine) {
        this.engine = engine;
    }

    /** Makes an armed descriptor readable. The caller holds the lock. */
    void rouse() {
        if (isArmed && !engine.isClosed()) {
            isArmed = false;
            Native.wake(engine.worker());
        }
    }

    /** The caller holds the lock. */
    boolean hasSleepers() {
        return sleepers > 0;
    }

    void signal() {
        engine.release(worker -> {
            signals++;
            rouse();
        });
    }

    /** Returns false if a signal or a progress is due. */
    boolean arm() {
        return engine.call(this::arm);
    }

    private boolean arm(long worker) {
        if (signalsSeen != signals) {
            signalsSeen = signals;
            return false;
        }
        for (int attempt = 0; attempt < ARMING_ATTEMPTS; attempt++) {
            engine.advance();
            if (engine.hasNews()) {
                return false;
            } else if (Native.arm(worker)) {
                isArmed = true;
                return true;
            }
        }
        return false;
    }

    void await() {
        long start = System.nanoTime();
        engine.lock.lock();
        sleepers++;
        try {
            int descriptor = Native.descriptor(engine.worker());
            int happenings = engine.happenings();
            int firstSignals = signals;
            while (!engine.isClosed() && engine.happenings() == happenings && arm(engine.worker()) && signals == firstSignals
                    && !Thread.currentThread().isInterrupted() && System.nanoTime() - start < LONGEST_NANOS) {
                engine.lock.unlock();
                try {
                    Native.sleep(descriptor, SLICE_MILLIS);
                } finally {
                    engine.lock.lock();
                }
            }
        } finally {
            sleepers--;
            engine.lock.unlock();
        }
    }
}
