package org.openucx.jucx.ucp;

import org.openucx.jucx.UcxNativeStruct;

/** What a probe has found. */
public class UcpTagMessage extends UcxNativeStruct {
    private final Engine engine;
    /** It is 0 unless the probe has removed the message. */
    private final long handle;
    private final long length;
    private final long tag;

    UcpTagMessage(Engine engine, long handle, long length, long tag) {
        this.engine = engine;
        this.handle = handle;
        this.length = length;
        this.tag = tag;
        setNativeId(Ids.next());
    }

    /** Returns the message's length in bytes. */
    public long getRecvLength() {
        return length;
    }

    /** Returns the message's tag. */
    public long getSenderTag() {
        return tag;
    }

    long handleOn(Engine receiver) {
        if (receiver != engine || handle == 0) {
            throw Status.invalid("only a message that this worker's probe has removed can be received by its UcpTagMessage");
        }
        return handle;
    }
}
