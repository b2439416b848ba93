package org.openucx.jucx.ucp;

/** Something that the program has yet to hear of. */
interface Event {
    /** Calls the program, with no lock held. */
    void deliver() throws Exception;

    /** Is asked when its turn has come. True ends that progress, and leaves this and the rest for the next. */
    default boolean waitsForNextProgress() {
        return false;
    }

    /** Takes the place of {@link #deliver} when the worker closes first. It runs under the lock. */
    default void discard() { }
}
