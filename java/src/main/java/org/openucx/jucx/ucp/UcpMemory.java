package org.openucx.jucx.ucp;

import java.io.Closeable;
import java.nio.ByteBuffer;

import org.openucx.jucx.UcxNativeStruct;
import org.openucx.jucx.ucs.UcsConstants.MEMORY_TYPE;

/** Memory that peers with its key can reach, through any worker of its context. */
public class UcpMemory extends UcxNativeStruct implements Closeable {
    private final Exposures exposures;
    private final long address;
    private final long length;
    private final int access;
    private final boolean isAllocated;

    /** It is only kept reachable. */
    private ByteBuffer buffer;

    UcpMemory(Exposures exposures, long address, long length, int access, boolean isAllocated, ByteBuffer buffer) {
        this.exposures = exposures;
        this.address = address;
        this.length = length;
        this.access = access;
        this.isAllocated = isAllocated;
        this.buffer = buffer;
        setNativeId(Ids.next());
    }

    /** Ends all remote access, and frees the memory if the context has allocated it. */
    public void deregister() {
        synchronized (exposures) {
            if (getNativeId() == null) {
                return;
            }
            exposures.withdraw(this);
            setNativeId(null);
            buffer = null;
        }
        if (isAllocated) {
            Native.unmap(address, length);
        }
    }

    /** Returns a new buffer with the key, for a peer's {@link UcpEndpoint#unpackRemoteKey}. */
    public ByteBuffer getRemoteKeyBuffer() {
        synchronized (exposures) {
            if (getNativeId() == null) {
                throw Status.invalid("the memory has been deregistered");
            }
            return new PackedKey(access, address, exposures.expose(this, address, length, (access & PackedKey.MAY_PUT) != 0)).write();
        }
    }

    /** Throws, as UCX does on all but a few adapters. */
    public ByteBuffer getExportedMkeyBuffer() {
        throw Status.unsupported("exported memory handles (getExportedMkeyBuffer)");
    }

    /** Returns where it starts, which is also the address that peers use. */
    public long getAddress() {
        return address;
    }

    /** Returns its length in bytes. */
    public long getLength() {
        return length;
    }

    /** Returns UCS_MEMORY_TYPE_HOST. */
    public int getMemType() {
        return MEMORY_TYPE.UCS_MEMORY_TYPE_HOST;
    }

    /** As {@link #deregister}. */
    @Override
    public void close() {
        deregister();
    }
}
