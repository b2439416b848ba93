package org.openucx.jucx.ucp;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.Map;

import org.openucx.jucx.UcxCallback;

/** A worker's handlers, and the data that they have been given. The methods that a program's call reaches take the lock. */
final class ActiveMessages {
    static final long MAX_HEADER = Native.maxHeader();

    private final Engine engine;
    private final Map<Integer, UcpAmRecvCallback> handlers = new HashMap<>();

    /** By their handles. Only these may be received or released, so a stale handle does no harm. */
    private final Map<Long, UcpAmData> held = new HashMap<>();

    ActiveMessages(Engine engine) {
        this.engine = engine;
    }

    void setHandler(int id, UcpAmRecvCallback handler) {
        Arguments.checkMessageId(id);
        engine.call(worker -> {
            Native.handleMessages(worker, id, handler != null);
            return handler == null ? handlers.remove(id) : handlers.put(id, handler);
        });
    }

    void arrived(int id, Connection from, UcpAmData data) {
        held.put(data.getDataHandle(), data);
        UcpEndpoint sender = from.replyEndpoint();
        engine.dispatcher.add(() -> handle(id, sender, data));
    }

    private void handle(int id, UcpEndpoint sender, UcpAmData data) {
        engine.lock.lock();
        UcpAmRecvCallback handler = handlers.get(id);
        data.isInHandler = handler != null;
        engine.lock.unlock();
        boolean keeps = false;
        try {
            keeps = handler != null && handler.onReceive(data.headerAddress(), data.headerLength, data, sender) == Status.IN_PROGRESS;
        } finally {
            engine.lock.lock();
            try {
                data.isInHandler = false;
                if (!keeps || !isHeld(data)) {
                    drop(data);
                }
            } finally {
                engine.lock.unlock();
            }
        }
    }

    private boolean isHeld(UcpAmData data) {
        return held.get(data.getDataHandle()) == data;
    }

    /** It may be repeated. A handler that is running keeps the bytes until it returns. */
    private void drop(UcpAmData data) {
        if (held.remove(data.getDataHandle(), data) && !data.isDataValid() && !engine.isClosed()) {
            Native.declineOffer(engine.worker(), data.offer);
        }
        data.freeUnlessInHandler();
    }

    UcpAmData find(long handle) {
        return engine.call(worker -> check(held.get(handle)));
    }

    private UcpAmData check(UcpAmData data) {
        if (data == null || !isHeld(data)) {
            throw Status.invalid("the active message's data has been received or released");
        }
        return data;
    }

    void release(UcpAmData data) {
        engine.release(worker -> drop(data));
    }

    UcpRequest receive(UcpAmData data, long address, long size, UcxCallback callback) {
        Arguments.checkRange(address, size);
        if (size < data.getLength()) {
            throw Status.invalid("a buffer of " + size + " bytes cannot take an active message of " + data.getLength());
        }
        UcpRequest request = new UcpRequest(Operation.FETCH, null, callback);
        engine.call(worker -> {
            held.remove(check(data).getDataHandle());
            if (data.isDataValid()) {
                Native.copy(data.getDataAddress(), address, data.getLength());
                request.settle(data.getLength(), 0);
            }
            data.freeUnlessInHandler();
            return null;
        });
        return data.isDataValid() ? engine.requests.finishAtOnce(request) : engine.requests.start(request, data.offer, address, size, 0, 0);
    }

    void stop() {
        for (int id : handlers.keySet()) {
            Native.handleMessages(engine.worker(), id, false);
        }
        handlers.clear();
    }

    void releaseAll() {
        new ArrayList<>(held.values()).forEach(this::drop);
    }
}
