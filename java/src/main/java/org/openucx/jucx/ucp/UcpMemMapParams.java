package org.openucx.jucx.ucp;

import org.openucx.jucx.UcxParams;
import org.openucx.jucx.ucs.UcsConstants.MEMORY_TYPE;

/** Settings for {@link UcpContext#memoryMap}. */
public class UcpMemMapParams extends UcxParams {
    boolean allocates;
    boolean isFixed;
    boolean isImported;
    int access = PackedKey.MAY_GET | PackedKey.MAY_PUT;
    int memoryType = MEMORY_TYPE.UCS_MEMORY_TYPE_HOST;
    private long address;
    private long length;

    @Override
    public UcpMemMapParams clear() {
        super.clear();
        allocates = false;
        isFixed = false;
        isImported = false;
        access = PackedKey.MAY_GET | PackedKey.MAY_PUT;
        memoryType = MEMORY_TYPE.UCS_MEMORY_TYPE_HOST;
        address = 0;
        length = 0;
        return this;
    }

    /** Sets where the memory lies, or with {@link #allocate} where it should. */
    public UcpMemMapParams setAddress(long address) {
        this.address = address;
        return this;
    }

    /** Sets its length in bytes. */
    public UcpMemMapParams setLength(long length) {
        this.length = length;
        return this;
    }

    /** Has the context allocate zeroed pages. */
    public UcpMemMapParams allocate() {
        allocates = true;
        return this;
    }

    /** Has no effect: a page takes memory once it is touched. */
    public UcpMemMapParams nonBlocking() {
        return this;
    }

    /** Has the pages allocated exactly at the address, where nothing may be mapped yet. */
    public UcpMemMapParams fixed() {
        isFixed = true;
        return this;
    }

    /** Takes UCP_MEM_MAP_PROT flags. Only the remote ones have an effect. */
    public UcpMemMapParams setProtection(long protection) {
        access = ((protection & UcpConstants.UCP_MEM_MAP_PROT_REMOTE_READ) == 0 ? 0 : PackedKey.MAY_GET)
            | ((protection & UcpConstants.UCP_MEM_MAP_PROT_REMOTE_WRITE) == 0 ? 0 : PackedKey.MAY_PUT);
        return this;
    }

    /** Sets the memory's type, which must be the host's or unknown. */
    public UcpMemMapParams setMemoryType(int memoryType) {
        this.memoryType = memoryType;
        return this;
    }

    /** Unsupported: memory with this setting cannot be mapped. */
    public UcpMemMapParams setExportedMemh(long expMemh) {
        isImported = true;
        return this;
    }

    /** Returns what {@link #setAddress} was given, or 0. */
    public long getAddress() {
        return address;
    }

    /** Returns what {@link #setLength} was given, or 0. */
    public long getLength() {
        return length;
    }
}
