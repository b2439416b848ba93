package org.openucx.jucx.ucp;

import java.util.HashMap;
import java.util.Map;

/** A worker's listeners, by their native handles. It is used under the lock. */
final class Listeners {
    private final Engine engine;
    private final Map<Long, UcpListenerConnectionHandler> handlers = new HashMap<>();

    Listeners(Engine engine) {
        this.engine = engine;
    }

    long open(String at, UcpListenerConnectionHandler handler) {
        long listener = Native.listen(engine.worker(), at);
        handlers.put(listener, handler);
        return listener;
    }

    void close(long listener) {
        handlers.remove(listener);
        Native.closeListener(engine.worker(), listener);
    }

    void called(long listener, long caller, long clientId, String address) {
        engine.dispatcher.add(() -> {
            UcpConnectionRequest request = new UcpConnectionRequest(engine, caller, clientId, SocketAddresses.parse(address));
            engine.lock.lock();
            UcpListenerConnectionHandler handler = engine.isClosed() ? null : handlers.get(listener);
            engine.lock.unlock();
            if (handler == null) {
                request.reject();
            } else {
                handler.onConnectionRequest(request);
            }
        });
    }
}
