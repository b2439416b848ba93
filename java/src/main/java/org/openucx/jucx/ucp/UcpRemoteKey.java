package org.openucx.jucx.ucp;

import java.io.Closeable;

import org.openucx.jucx.UcxNativeStruct;

/** Gives access to a peer's memory, through the endpoint that has unpacked it. */
public class UcpRemoteKey extends UcxNativeStruct implements Closeable {
    final long handle;

    private final Engine engine;
    private final Connection connection;
    private final int access;
    private final long base;

    UcpRemoteKey(Engine engine, Connection connection, long handle, PackedKey packed) {
        this.engine = engine;
        this.connection = connection;
        this.handle = handle;
        access = packed.access;
        base = packed.base;
        setNativeId(Ids.next());
    }

    /** Accesses that are under way go on. */
    @Override
    public void close() {
        engine.release(worker -> Native.closeRemote(worker, handle));
        setNativeId(null);
    }

    /** Returns the offset of an address. The engine checks where the access ends. */
    long offsetFor(UcpRequest request, long address) {
        boolean isPut = request.kind == Operation.PUT;
        if (request.endpoint.connection != connection) {
            throw Status.invalid("the remote key was unpacked by another endpoint");
        } else if ((access & (isPut ? PackedKey.MAY_PUT : PackedKey.MAY_GET)) == 0) {
            throw Status.invalid("the memory's protection allows no remote " + (isPut ? "write" : "read"));
        } else if (address < base) {
            throw Status.invalid("the address " + address + " lies before the key's memory, which starts at " + base);
        }
        return address - base;
    }
}
