package org.openucx.jucx.ucp;

import java.io.Closeable;
import java.io.IOException;

import org.openucx.jucx.UcxCallback;

/**
 * The data of an active message, which has come with it or is still with its sender. It lasts until its handler returns, or if
 * that returns UCS_INPROGRESS, until it is received or released.
 */
public class UcpAmData implements Closeable {
    final long headerLength;
    /** The native handle by which the data is fetched, or 0 if it is here. */
    final long offer;
    boolean isInHandler;

    private final Engine engine;
    /** It holds any data, and then the header. */
    private final long block;
    private final long length;
    private boolean isFreed;

    UcpAmData(Engine engine, long block, long headerLength, long length, long offer) {
        this.engine = engine;
        this.block = block;
        this.headerLength = headerLength;
        this.length = length;
        this.offer = offer;
    }

    /** Tells whether the data is here. Otherwise it must be {@linkplain #receive received}. */
    public boolean isDataValid() {
        return offer == 0;
    }

    /** Tells whether the handler may keep the data where it lies. In rucx it may whenever the data is here. */
    public boolean canPersist() {
        return isDataValid();
    }

    /** Returns UCP_AM_RECV_ATTR_FLAG_DATA or UCP_AM_RECV_ATTR_FLAG_RNDV. */
    public long getFlags() {
        return isDataValid() ? UcpConstants.UCP_AM_RECV_ATTR_FLAG_DATA : UcpConstants.UCP_AM_RECV_ATTR_FLAG_RNDV;
    }

    /** Returns where the data lies, and throws if it is not here. */
    public long getDataAddress() {
        if (!isDataValid() || isFreed) {
            throw Status.invalid(isFreed ? "the active message's data has been released" : "the data is still with its sender");
        }
        return block;
    }

    /** Returns the data's length in bytes. */
    public long getLength() {
        return length;
    }

    /** Returns what {@link UcpWorker#recvAmDataNonBlocking} and {@link UcpWorker#amDataRelease} take. */
    public long getDataHandle() {
        return block;
    }

    /** Moves the data to an address with room for all of it, and releases it. */
    public UcpRequest receive(long resultAddress, UcxCallback callback) {
        return engine.messages.receive(this, resultAddress, length, callback);
    }

    /** Releases data that is here. Data that is still with its sender can be received afterwards. */
    @Override
    public void close() throws IOException {
        if (isDataValid()) {
            engine.messages.release(this);
        }
    }

    @Override
    public String toString() {
        return "UcpAmData(" + length + " bytes, " + (isDataValid() ? "here" : "with the sender") + ")";
    }

    long headerAddress() {
        return isDataValid() ? block + length : block;
    }

    void freeUnlessInHandler() {
        if (!isFreed && !isInHandler) {
            isFreed = true;
            Native.free(block);
        }
    }
}
