package org.openucx.jucx.ucp;

import org.openucx.jucx.ucs.UcsConstants.MEMORY_TYPE;

/** What a program knows of an operation's buffer. */
public class UcpRequestParams {
    int memoryType = MEMORY_TYPE.UCS_MEMORY_TYPE_UNKNOWN;

    /** Sets the buffer's type, which must be the host's or unknown. */
    public UcpRequestParams setMemoryType(int memType) {
        memoryType = memType;
        return this;
    }

    /** Has no effect: a local buffer needs no registration. */
    public UcpRequestParams setMemoryHandle(UcpMemory memHandle) {
        if (memHandle.getNativeId() == null) {
            throw Status.invalid("the memory has been deregistered");
        }
        return this;
    }
}
