package org.openucx.jucx.ucp;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;

/**
 * Keeps each of a context's keys valid at each of its workers, since UCX registers memory with a context and rucx with a worker.
 * Memory whose key nobody has asked for costs nothing. The monitor also guards the state of each {@link UcpMemory}.
 */
final class Exposures {
    private final List<Engine> engines = new ArrayList<>();
    private final Map<UcpMemory, Exposure> exposed = new IdentityHashMap<>();
    private MemoryServer server;
    private boolean isClosed;

    synchronized void checkOpen() {
        if (isClosed) {
            throw Status.closed("context");
        }
    }

    synchronized void add(Engine engine) {
        checkOpen();
        engines.add(engine);
        for (Exposure exposure : exposed.values()) {
            exposure.openAt(engine);
        }
        updateServer();
    }

    /** The engine has closed, and its regions have gone with it. */
    synchronized void remove(Engine engine) {
        engines.remove(engine);
        for (Exposure exposure : exposed.values()) {
            exposure.regions.remove(engine);
        }
        updateServer();
    }

    /** Returns rucx's key. */
    synchronized byte[] expose(UcpMemory memory, long address, long length, boolean isWritable) {
        checkOpen();
        Exposure exposure = exposed.get(memory);
        if (exposure == null) {
            exposure = new Exposure(address, length, isWritable);
            exposed.put(memory, exposure);
            try {
                engines.forEach(exposure::openAt);
            } catch (RuntimeException failure) {
                withdraw(memory);
                throw failure;
            }
            updateServer();
        }
        return Native.keyBytes(exposure.key);
    }

    synchronized void withdraw(UcpMemory memory) {
        Exposure exposure = exposed.get(memory);
        if (exposure != null) {
            exposure.regions.forEach((engine, region) -> engine.release(worker -> Native.withdraw(worker, region)));
            exposed.remove(memory);
            Native.freeKey(exposure.key);
            updateServer();
        }
    }

    /** Returns the engines that are still open. */
    synchronized List<Engine> close() {
        isClosed = true;
        new ArrayList<>(exposed.keySet()).forEach(this::withdraw);
        return new ArrayList<>(engines);
    }

    /** A server that has had nothing to serve for a while ends, so that one is not started for each short-lived key. */
    private void updateServer() {
        List<Engine> served = exposed.isEmpty() ? new ArrayList<>() : new ArrayList<>(engines);
        if (server != null && !server.serve(served)) {
            server = null;
        }
        if (server == null && !served.isEmpty()) {
            server = MemoryServer.start(served);
        }
    }

    /** One memory's key, and its region at each worker. */
    private static final class Exposure {
        final long key;
        final Map<Engine, Long> regions = new HashMap<>();

        private final long address;
        private final long length;
        private final boolean isWritable;

        Exposure(long address, long length, boolean isWritable) {
            this.isWritable = isWritable;
            this.address = address;
            this.length = length;
            key = Native.newKey(Math.max(1, length));
        }

        /** rucx has no empty regions, and no access needs one. */
        void openAt(Engine engine) {
            if (length > 0) {
                engine.release(worker -> regions.put(engine, Native.expose(worker, key, address, length, isWritable)));
            }
        }
    }
}
