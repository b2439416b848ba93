package org.openucx.jucx.ucp;

import java.util.ArrayDeque;
import java.util.Iterator;
import java.util.function.Predicate;

/**
 * Delivers a worker's events in order, on one thread at a time, and with no lock held. Each leaves the queue only when its turn
 * has come, so a callback that throws loses no other. A callback may itself make progress.
 */
final class Dispatcher {
    private final Engine engine;
    private final ArrayDeque<Event> due = new ArrayDeque<>();
    private Thread owner;

    Dispatcher(Engine engine) {
        this.engine = engine;
    }

    void add(Event event) {
        due.addLast(event);
        engine.sleep.rouse();
    }

    /** For an event that an exception has cut short. */
    void putBack(Event event) {
        due.addFirst(event);
    }

    boolean isIdle() {
        return due.isEmpty();
    }

    /** Returns null if nothing is due, or another thread is delivering. Otherwise the turn must be run. */
    Turn takeTurn() {
        return (owner == null || owner == Thread.currentThread()) && hasNext() ? new Turn() : null;
    }

    private boolean hasNext() {
        return !due.isEmpty() && !due.getFirst().waitsForNextProgress();
    }

    /** Takes the first ending of such a request out of its turn. */
    Ending takeEnding(Predicate<UcpRequest> isWanted) {
        for (Iterator<Event> events = due.iterator(); events.hasNext();) {
            Event event = events.next();
            if (event instanceof Ending && isWanted.test(((Ending) event).request)) {
                events.remove();
                return (Ending) event;
            }
        }
        return null;
    }

    void discardAll() {
        while (!due.isEmpty()) {
            due.removeFirst().discard();
        }
    }

    /** The events that were due when a progress began. Later ones wait for the next, so that each progress ends. */
    final class Turn {
        private final Thread outer = owner;
        private final int count = due.size();
        private Event event = due.removeFirst();

        Turn() {
            owner = Thread.currentThread();
        }

        /** Returns how many events there were. */
        int run() throws Exception {
            for (int left = count - 1; event != null; left--) {
                boolean hasReturned = false;
                try {
                    event.deliver();
                    hasReturned = true;
                } finally {
                    moveOn(hasReturned && left > 0);
                }
            }
            return count;
        }

        private void moveOn(boolean wantsMore) {
            engine.lock.lock();
            event = wantsMore && hasNext() ? due.removeFirst() : null;
            if (event == null) {
                owner = outer;
            }
            engine.lock.unlock();
        }
    }
}
