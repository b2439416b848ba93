package org.openucx.jucx.ucp;

import java.io.Closeable;
import java.nio.ByteBuffer;

import org.openucx.jucx.UcxNativeStruct;
import org.openucx.jucx.ucs.UcsConstants.MEMORY_TYPE;
import org.rucx.jucx.DirectBuffers;

/** The parameters and the registered memory that several workers share. Any thread may call it. */
public class UcpContext extends UcxNativeStruct implements Closeable {
    final String parameters;
    final Exposures exposures = new Exposures();

    /** Checks the configuration and the environment. Every feature is available, whether or not it was requested. */
    public UcpContext(UcpParams params) {
        parameters = Native.translateConfig(params.configList());
        setNativeId(Ids.next());
    }

    /** Closes the workers that are left, and ends all remote access. Allocated memory stays until it is deregistered. */
    @Override
    public void close() {
        setNativeId(null);
        exposures.close().forEach(Engine::close);
    }

    /** Returns a mask with only the host's memory type. */
    public long getMemoryTypesMask() {
        exposures.checkOpen();
        return 1L << MEMORY_TYPE.UCS_MEMORY_TYPE_HOST;
    }

    /** Starts a worker. */
    public UcpWorker newWorker(UcpWorkerParams params) {
        return new UcpWorker(this, params);
    }

    /** Registers the bytes from a direct buffer's position to its limit, and keeps it reachable. A read-only one takes no puts. */
    public UcpMemory registerMemory(ByteBuffer buf) {
        exposures.checkOpen();
        ByteBuffer range = buf.duplicate();
        long address = DirectBuffers.base(range) + range.position();
        Arguments.checkRange(address, range.remaining());
        int access = buf.isReadOnly() ? PackedKey.MAY_GET : PackedKey.MAY_GET | PackedKey.MAY_PUT;
        return new UcpMemory(exposures, address, range.remaining(), access, false, buf);
    }

    /** Throws, since no memory can be exported. */
    public UcpMemory importMemory(ByteBuffer buf) {
        throw Status.unsupported("exported memory handles (importMemory)");
    }

    /** Registers memory by its address, or allocates some. */
    public UcpMemory memoryMap(UcpMemMapParams params) {
        exposures.checkOpen();
        if (params.isImported) {
            throw Status.unsupported("exported memory handles (setExportedMemh)");
        }
        Arguments.checkMemoryType(params.memoryType);
        long address = params.getAddress();
        long length = params.getLength();
        if (length < 0) {
            throw Status.invalid("memory cannot have " + length + " bytes");
        } else if (params.isFixed && (!params.allocates || address == 0)) {
            throw Status.invalid("fixed() needs allocate() and an address");
        }
        boolean allocates = params.allocates && length > 0;
        if (allocates) {
            address = Native.map(address, length, params.isFixed);
        }
        Arguments.checkRange(address, length);
        return new UcpMemory(exposures, address, length, params.access, allocates, null);
    }
}
