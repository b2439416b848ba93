package org.openucx.jucx.ucp;

import java.util.concurrent.atomic.AtomicIntegerFieldUpdater;

import org.openucx.jucx.UcxCallback;
import org.openucx.jucx.UcxNativeStruct;

/** An operation. Any thread may read its status at any time, and one that finds it ended also sees its results and its buffer. */
public class UcpRequest extends UcxNativeStruct {
    private static final AtomicIntegerFieldUpdater<UcpRequest> STATUS = AtomicIntegerFieldUpdater.newUpdater(UcpRequest.class, "status");

    final int kind;
    UcxCallback callback;
    /** The endpoint whose close waits for it. */
    UcpEndpoint endpoint;
    /** A ByteBuffer that must stay reachable, a {@link Staging}, a {@link Step}, or null. */
    Object attachment;
    int slot;
    /** While it is under way, the size of its buffer. */
    long length;
    long tag;
    boolean isCancelled;

    /** It starts as OK, so one that is done at once needs no store. */
    private volatile int status;

    UcpRequest(int kind, UcpEndpoint endpoint, UcxCallback callback) {
        this.kind = kind;
        this.endpoint = endpoint;
        this.callback = callback;
    }

    /** Returns the bytes that a receive has taken, or the length of a message that was truncated. */
    public long getRecvSize() {
        return isCompleted() ? length : 0;
    }

    /** Returns the tag of the message that was received. */
    public long getSenderTag() {
        return tag;
    }

    /** Tells whether it has ended, in whatever way. */
    public boolean isCompleted() {
        return status != Status.IN_PROGRESS;
    }

    /** Returns UCS_INPROGRESS, UCS_OK or the code of a failure. */
    public int getStatus() {
        return status;
    }

    void begin(long id) {
        setNativeId(id);
        STATUS.lazySet(this, Status.IN_PROGRESS);
    }

    /** Takes the results, and lets go of the buffer. */
    void settle(long moved, long senderTag) {
        if (attachment instanceof Staging) {
            ((Staging) attachment).end(moved);
        }
        attachment = null;
        length = Operation.receives(kind) ? moved : 0;
        tag = Operation.receivesTagged(kind) ? senderTag : 0;
    }

    /** A release store, which pairs with the reads of the status. */
    void publish(int result) {
        callback = null;
        endpoint = null;
        setNativeId(null);
        STATUS.lazySet(this, result);
    }

    void finish(int result, String detail) {
        UcxCallback listener = callback;
        publish(result);
        if (listener != null && result == Status.OK) {
            listener.onSuccess(this);
        } else if (listener != null) {
            listener.onError(result, Status.text(result, detail));
        }
    }
}
