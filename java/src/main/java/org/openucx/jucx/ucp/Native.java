package org.openucx.jucx.ucp;

import org.openucx.jucx.NativeLibs;

/**
 * The methods of java/native. A {@code worker} is a pointer, which is valid only under its {@link Engine}'s lock. Other handles
 * are checked, unless they are said to be pointers too. Those that let go of something accept a stale handle.
 */
final class Native {
    /** What {@link #start} returns for an operation whose end will be an event, and {@link #probe} for no message. */
    static final long NOT_YET = -1;

    static {
        NativeLibs.load();
    }

    private Native() { }

    /** Takes and gives names and values in turn, each ended by a NUL. */
    static native String translateConfig(String config);

    static native long newWorker(String parameters, long board);

    /** Takes up to a second. Afterwards only the last events can be read. */
    static native void endWorker(long worker);

    static native void freeWorker(long worker);

    static native byte[] address(long worker);

    static native long maxHeader();

    /** Starts an {@link Operation}. If that is done at once, this returns its length and posts its tag. */
    static native long start(long worker, int kind, int slot, long target, long address, long length, long first, long second);

    static native void cancel(long worker, int slot);

    /** Polls up to so many times, and posts events. Returns twice their number, plus 1 if anything has happened. */
    static native int progress(long worker, int polls);

    /** As {@link #progress} with one poll, but the events stay for later. */
    static native int advance(long worker);

    /** Returns the text of the next event that has one. */
    static native String nextText(long worker);

    /** Returns false if there is work. */
    static native boolean arm(long worker);

    static native void wake(long worker);

    static native int descriptor(long worker);

    static native void sleep(int descriptor, int milliseconds);

    /** Posts a message's tag and length. Returns its handle if it {@code claims} it, and otherwise 0. */
    static native long probe(long worker, long tag, long mask, boolean claims);

    /** Returns the same connection for the same peer. */
    static native long connect(long worker, byte[] address);

    static native long dial(long worker, String to, String from, long clientId);

    /** Returns null for a connection that was made from a worker's address. */
    static native String socketAddress(long worker, long connection, boolean isLocal);

    static native void releaseConnection(long worker, long connection);

    static native long listen(long worker, String at);

    static native String listenerAddress(long worker, long listener);

    static native void closeListener(long worker, long listener);

    /** Returns a pointer, which must go to {@link #answer} once. No worker's lock is needed in between. */
    static native long takeCaller(long worker, long caller);

    /** Accepts the caller and returns its connection, or with 0 for a worker rejects it. */
    static native long answer(long worker, long taken);

    static native void handleMessages(long worker, int id, boolean isWanted);

    static native void declineOffer(long worker, long offer);

    /** Returns a pointer. */
    static native long newKey(long length);

    static native byte[] keyBytes(long key);

    static native void freeKey(long key);

    static native long expose(long worker, long key, long address, long length, boolean isWritable);

    static native void withdraw(long worker, long region);

    static native long openRemote(long worker, long connection, byte[] key);

    static native void closeRemote(long worker, long region);

    static native long allocate(long length);

    static native void free(long block);

    static native void copy(long from, long to, long length);

    static native long map(long address, long length, boolean isFixed);

    static native void unmap(long address, long length);
}
