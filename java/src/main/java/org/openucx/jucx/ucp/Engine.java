package org.openucx.jucx.ucp;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * The state behind a {@link UcpWorker}. One lock guards it, its parts and the native worker, so a close cannot cross another
 * thread's call. A context's monitor may be held when the lock is taken, and never the other way round.
 */
final class Engine {
    /** A worker that the program has dropped still has its buffers lent, so it must not be collected. */
    private static final Set<Engine> LENDING = ConcurrentHashMap.newKeySet();

    final WorkerLock lock = new WorkerLock();
    final Board board = new Board();
    final Requests requests = new Requests(this);
    final Connections connections = new Connections(this);
    final Listeners listeners = new Listeners(this);
    final ActiveMessages messages = new ActiveMessages(this);
    final Dispatcher dispatcher = new Dispatcher(this);
    final Sleep sleep = new Sleep(this);

    /** It keeps the buffers of the worker's regions reachable. */
    private final Exposures exposures;

    private long pointer;
    private boolean isClosed;

    /** The records on the board from {@code read} to {@code posted} are unread. A lack of memory can leave some for the next call. */
    private int read;
    private int posted;

    /** They let other threads see that the program has made progress, and that something has happened. */
    private int polls;
    private int happenings;

    /** Something has happened that no progress of the program's has reported. */
    private boolean hasNews;

    Engine(String parameters, Exposures exposures) {
        this.exposures = exposures;
        pointer = Native.newWorker(parameters, board.address);
        LENDING.add(this);
    }

    boolean isClosed() {
        return isClosed;
    }

    /** Returns the native worker, which the caller may use until it unlocks. */
    long worker() {
        if (isClosed) {
            throw Status.closed("worker");
        }
        return pointer;
    }

    int polls() {
        return polls;
    }

    int happenings() {
        return happenings;
    }

    /** Runs a call that is not urgent under the lock. */
    <T> T call(Call<T> call) {
        lock.lock();
        try {
            return call.on(worker());
        } finally {
            lock.unlock();
        }
    }

    /** Lets go of something under the lock, unless it has gone with the worker. */
    void release(Release release) {
        lock.lock();
        try {
            if (!isClosed) {
                release.on(pointer);
            }
        } finally {
            lock.unlock();
        }
    }

    /** Polls up to so many times, and runs callbacks. Returns how much has happened, or -1 if the worker is closed. */
    int progress(int mostPolls) throws Exception {
        int count;
        Dispatcher.Turn turn;
        lock.lock();
        try {
            if (isClosed) {
                return -1;
            }
            polls++;
            count = collect(dispatcher.isIdle() ? mostPolls : 1, true);
            if (count == 0 && hasNews()) {
                count = 1;
            }
            hasNews = false;
            turn = dispatcher.takeTurn();
        } finally {
            lock.unlock();
        }
        return turn == null ? count : Math.max(count, turn.run());
    }

    /** Polls on behalf of a call that is no progress, so that every request's status stays as it is. */
    void collectQuietly() {
        hasNews |= collect(1, false) > 0;
    }

    /** Polls and leaves the events in native code. Returns whether any data has moved. */
    boolean advance() {
        long worker = worker();
        readBoard(false);
        int report = Native.advance(worker);
        if (report != 0) {
            hasNews = true;
            happenings++;
        }
        return (report & 1) != 0;
    }

    boolean hasNews() {
        return hasNews || !dispatcher.isIdle();
    }

    private int collect(int mostPolls, boolean isProgress) {
        readBoard(isProgress);
        int report = Native.progress(pointer, mostPolls);
        int count = 0;
        if (report != 0) {
            happenings++;
            count = Math.max(1, readAll(report, isProgress));
        }
        connections.releaseRetired();
        return count;
    }

    private int readAll(int firstReport, boolean isProgress) {
        int count = 0;
        for (int report = firstReport; ; report = Native.progress(pointer, 0)) {
            read = 0;
            posted = report >> 1;
            count += posted;
            readBoard(isProgress);
            if (posted < Board.RECORDS) {
                return count;
            }
        }
    }

    private void readBoard(boolean isProgress) {
        while (read < posted) {
            int record = read++;
            int kind = board.kind(record);
            if (kind == Board.ENDED) {
                int status = (int) board.argument(record, 1);
                requests.ended((int) board.argument(record, 0), status, status == Status.OK ? null : Native.nextText(pointer),
                    board.argument(record, 2), board.argument(record, 3), isProgress);
            } else {
                readOther(kind, record);
            }
        }
    }

    private void readOther(int kind, int record) {
        long first = board.argument(record, 0);
        long second = board.argument(record, 1);
        long third = board.argument(record, 2);
        if (kind == Board.LOST) {
            connections.lost(first, (int) second, Native.nextText(pointer));
        } else if (kind == Board.CALLER) {
            listeners.called(first, second, third, Native.nextText(pointer));
        } else {
            messages.arrived((int) first, connections.of(second), new UcpAmData(this, third, board.argument(record, 3),
                board.argument(record, 4), board.argument(record, 5)));
        }
    }

    /** Gives every request its last status, and runs no callback. */
    void close() {
        try {
            release(worker -> end());
        } finally {
            exposures.remove(this);
        }
    }

    private void end() {
        messages.stop();
        sleep.rouse();
        isClosed = true;
        try {
            Native.endWorker(pointer);
        } finally {
            collect(0, false);
            if (requests.abandon()) {
                LENDING.remove(this);
            }
            dispatcher.discardAll();
            messages.releaseAll();
            connections.clear();
            Native.freeWorker(pointer);
            pointer = 0;
        }
    }

    /** The argument is the native worker. */
    interface Call<T> {
        T on(long worker);
    }

    /** The argument is the native worker. */
    interface Release {
        void on(long worker);
    }
}
