package org.openucx.jucx.ucp;

import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

import org.openucx.jucx.UcxException;

/**
 * A thread that serves puts and gets for the workers that the program leaves alone. JUCX programs count on their targets needing
 * no progress, and rucx reaches a program's own memory by messages. It runs no callback, and changes no request's status.
 */
final class MemoryServer implements Runnable {
    private static final long FIRST_NAP = TimeUnit.MICROSECONDS.toNanos(100);
    private static final long LONGEST_NAP = TimeUnit.MILLISECONDS.toNanos(8);
    /** One access is usually followed by the next. */
    private static final long POLLING_TIME = TimeUnit.MICROSECONDS.toNanos(500);
    private static final long IDLE_LIFE = TimeUnit.MILLISECONDS.toNanos(200);

    private List<Engine> engines;
    private long lastNeeded;
    private boolean hasEnded;

    /** Each engine's count of polls at the last look. */
    private final Map<Engine, Integer> polls = new IdentityHashMap<>();

    private MemoryServer() { }

    static MemoryServer start(List<Engine> engines) {
        MemoryServer server = new MemoryServer();
        server.serve(engines);
        Thread thread = new Thread(server, "rucx-memory");
        thread.setDaemon(true);
        thread.start();
        return server;
    }

    /** Returns false if the thread has ended. */
    synchronized boolean serve(List<Engine> wanted) {
        engines = wanted;
        lastNeeded = System.nanoTime();
        return !hasEnded;
    }

    private synchronized List<Engine> current() {
        hasEnded = engines.isEmpty() && System.nanoTime() - lastNeeded > IDLE_LIFE;
        return hasEnded ? null : engines;
    }

    @Override
    public void run() {
        long nap = FIRST_NAP;
        long lastMoved = System.nanoTime() - POLLING_TIME;
        List<Engine> known = null;
        for (List<Engine> served = current(); served != null; served = current()) {
            if (served != known) {
                known = served;
                polls.keySet().retainAll(served);
            }
            for (Engine engine : served) {
                if (visit(engine)) {
                    lastMoved = System.nanoTime();
                    nap = FIRST_NAP;
                }
            }
            if (System.nanoTime() - lastMoved < POLLING_TIME) {
                Thread.yield();
            } else {
                // An interrupt would turn each nap into a spin.
                Thread.interrupted();
                LockSupport.parkNanos(nap);
                nap = Math.min(2 * nap, LONGEST_NAP);
            }
        }
    }

    /** Returns whether any data has moved. The count is read without the lock, so a busy worker is not disturbed. */
    private boolean visit(Engine engine) {
        Integer count = engine.polls();
        if (!count.equals(polls.put(engine, count)) || !engine.lock.tryLock()) {
            return false;
        }
        try {
            if (engine.isClosed() || engine.sleep.hasSleepers()) {
                return false;
            }
            boolean hasMoved = engine.advance();
            if (engine.hasNews()) {
                engine.sleep.rouse();
            }
            return hasMoved;
        } catch (UcxException failure) {
            // What lasts of it fails the program's next call.
            return false;
        } finally {
            engine.lock.unlock();
        }
    }
}
