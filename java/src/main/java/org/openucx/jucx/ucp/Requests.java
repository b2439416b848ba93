package org.openucx.jucx.ucp;

import java.nio.ByteBuffer;
import java.util.List;

import org.openucx.jucx.UcxException;
import org.rucx.jucx.DirectBuffers;

/** Starts, cancels and ends a worker's operations. The methods that return the request, and {@link #cancel}, take the lock. */
final class Requests {
    private static final int IDS_AT_ONCE = 1 << 16;

    /** A callback that starts the next request would otherwise recurse for as long as requests are done at once. */
    private static final int MAX_NESTED_CALLBACKS = 16;
    private static final ThreadLocal<int[]> NESTED_CALLBACKS = ThreadLocal.withInitial(() -> new int[1]);

    private final Engine engine;
    private final Pending pending = new Pending();
    private long nextId;
    private long endOfIds;

    Requests(Engine engine) {
        this.engine = engine;
    }

    /** Lends the bytes from the buffer's position to its limit. */
    UcpRequest start(UcpRequest request, long target, ByteBuffer buffer, long first, long second) {
        boolean isWritten = Operation.receives(request.kind) || request.kind == Operation.GET;
        long base = isWritten ? Arguments.writableBase(buffer) : DirectBuffers.base(buffer);
        // One reading of the position keeps the range within the buffer, whatever another thread does to it.
        int position = buffer.position();
        request.attachment = buffer;
        return start(request, target, base + position, buffer.limit() - position, first, second);
    }

    UcpRequest start(UcpRequest request, long target, long[] addresses, long[] sizes, long first, long second) {
        Staging staging = new Staging(addresses, sizes, Operation.receives(request.kind));
        request.attachment = staging;
        try {
            return start(request, target, staging.block, staging.length, first, second);
        } catch (UcxException refusal) {
            // One from the callback comes after the request has let go.
            if (request.attachment == staging) {
                staging.end(0);
            }
            throw refusal;
        }
    }

    UcpRequest start(UcpRequest request, long target, long address, long length, long first, long second) {
        Arguments.checkRange(address, length);
        int[] nesting = request.callback == null ? null : NESTED_CALLBACKS.get();
        engine.lock.lock();
        try {
            long worker = engine.worker();
            if (request.endpoint != null) {
                request.endpoint.checkUsable(request.kind);
            }
            request.length = length;
            long moved = Native.start(worker, request.kind, pending.nextSlot(), target, address, length, first, second);
            if (moved == Native.NOT_YET) {
                keep(request);
                return request;
            } else if (!settleAtOnce(request, moved, nesting)) {
                return request;
            }
        } finally {
            engine.lock.unlock();
        }
        return finishAtOnce(request, nesting);
    }

    /** For a request that Java has carried out itself, and whose results are in it. */
    UcpRequest finishAtOnce(UcpRequest request) {
        int[] nesting = NESTED_CALLBACKS.get();
        if (nesting[0] < MAX_NESTED_CALLBACKS) {
            return finishAtOnce(request, nesting);
        }
        return engine.call(worker -> {
            begin(request);
            engine.dispatcher.add(new Ending(request, Status.OK, null));
            return request;
        });
    }

    private static UcpRequest finishAtOnce(UcpRequest request, int[] nesting) {
        if (nesting == null) {
            request.endpoint = null;
            return request;
        }
        nesting[0]++;
        try {
            request.finish(Status.OK, null);
        } finally {
            nesting[0]--;
        }
        return request;
    }

    /** Returns false if the program must hear of it in a progress after all. */
    private boolean settleAtOnce(UcpRequest request, long moved, int[] nesting) {
        int status = judge(request, Status.OK, moved);
        request.settle(moved, engine.board.foundTag());
        // A flush must not end before the program has heard of the requests that it covers.
        boolean isEarly = request.kind == Operation.FLUSH && (request.endpoint.outgoing > 0 || !engine.dispatcher.isIdle());
        if (status == Status.OK && !isEarly && (nesting == null || nesting[0] < MAX_NESTED_CALLBACKS)) {
            return true;
        }
        begin(request);
        engine.dispatcher.add(new Ending(request, status, null));
        return false;
    }

    void begin(UcpRequest request) {
        if (nextId == endOfIds) {
            nextId = Ids.reserve(IDS_AT_ONCE);
            endOfIds = nextId + IDS_AT_ONCE;
        }
        request.begin(nextId++);
    }

    private void keep(UcpRequest request) {
        pending.add(request);
        if (request.endpoint != null) {
            request.endpoint.started(request);
        }
        begin(request);
    }

    /** Starts an operation without a buffer for the jar itself. The step runs once, whatever happens, and perhaps at once. */
    void startStep(int kind, long target, Step step) {
        if (engine.isClosed()) {
            step.ended(Status.CANCELED, null);
            return;
        }
        UcpRequest request = new UcpRequest(kind, null, null);
        request.attachment = step;
        try {
            if (Native.start(engine.worker(), kind, pending.nextSlot(), target, 0, 0, 0, 0) == Native.NOT_YET) {
                pending.add(request);
                return;
            }
        } catch (UcxException refusal) {
            step.ended(refusal.getStatus(), refusal.getMessage());
            return;
        }
        step.ended(Status.OK, null);
    }

    /** Returns the status that UCX would give. */
    private static int judge(UcpRequest request, int status, long moved) {
        if (status == Status.OK && request.kind == Operation.FILL_FROM_STREAM && moved < request.length) {
            return request.isCancelled ? Status.CANCELED : Status.CONNECTION_RESET;
        }
        // A handler is free to leave the data unfetched.
        return status == Status.UNREACHABLE && Operation.sendsActive(request.kind) ? Status.OK : status;
    }

    /** Outside the program's own progress, even a request without a callback keeps its status until the next one. */
    void ended(int slot, int reported, String detail, long moved, long tag, boolean isProgress) {
        UcpRequest request = pending.remove(slot);
        if (request.kind >= Operation.FLUSH_ACCESSES && request.attachment instanceof Step) {
            ((Step) request.attachment).ended(reported, detail);
            return;
        }
        UcpEndpoint endpoint = request.endpoint;
        int status = judge(request, reported, moved);
        request.settle(moved, tag);
        if (endpoint != null && Status.isLoss(reported)) {
            // The error handler comes before the requests that the loss has failed.
            endpoint.connection.lose(reported, detail);
        }
        if (isProgress && request.callback == null && (status == Status.OK || engine.dispatcher.isIdle())) {
            request.publish(status);
        } else {
            engine.dispatcher.add(new Ending(request, status, detail));
        }
        if (endpoint != null) {
            endpoint.ended(request);
        }
    }

    /** As in UCX, a receive that is cancelled has ended when this returns. */
    void cancel(UcpRequest request) {
        Ending ending = engine.call(worker -> {
            if (pending.holds(request)) {
                cancel(worker, request);
                engine.collectQuietly();
            }
            return engine.dispatcher.takeEnding(ended -> ended == request);
        });
        if (ending != null) {
            ending.deliver();
        }
    }

    private static void cancel(long worker, UcpRequest request) {
        request.isCancelled = true;
        Native.cancel(worker, request.slot);
    }

    void cancelStreamReceives(UcpEndpoint endpoint) {
        for (UcpRequest request : endpoint.streamReceives) {
            cancel(engine.worker(), request);
        }
    }

    /** Cancels what an ended worker has not reported. Returns false if there was any, whose buffers must then stay for ever. */
    boolean abandon() {
        List<UcpRequest> left = pending.all();
        for (UcpRequest request : left) {
            if (request.attachment instanceof Step) {
                ((Step) request.attachment).ended(Status.CANCELED, null);
            } else if (request.endpoint != null) {
                request.endpoint.ended(request);
            }
            request.length = 0;
            request.publish(Status.CANCELED);
        }
        return left.isEmpty();
    }
}
