package org.openucx.jucx.ucp;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A worker's connections, by their native handles. It is used under the lock. */
final class Connections {
    private final Engine engine;
    private final Map<Long, Connection> all = new HashMap<>();
    private final ArrayDeque<Connection> retired = new ArrayDeque<>();

    Connections(Engine engine) {
        this.engine = engine;
    }

    Connection of(long handle) {
        return all.computeIfAbsent(handle, unknown -> new Connection(engine, handle));
    }

    List<Connection> all() {
        return new ArrayList<>(all.values());
    }

    void lost(long handle, int status, String detail) {
        Connection connection = all.get(handle);
        if (connection != null) {
            connection.lose(status, detail);
        }
    }

    /** Events that name the connection may still be unread, so it stays until the end of the next poll. */
    void retire(Connection connection) {
        retired.add(connection);
    }

    void releaseRetired() {
        while (!retired.isEmpty() && !engine.isClosed()) {
            long handle = retired.remove().handle;
            all.remove(handle);
            Native.releaseConnection(engine.worker(), handle);
        }
    }

    void clear() {
        all.clear();
        retired.clear();
    }
}
