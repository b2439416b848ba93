package org.openucx.jucx.ucp;

import java.io.Closeable;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.TimeUnit;

import org.openucx.jucx.UcxCallback;
import org.openucx.jucx.UcxException;
import org.openucx.jucx.UcxNativeStruct;

/**
 * Leads from a worker to one peer. Any thread may call it.
 *
 * <p>An operation's buffer must be left alone until its request has ended. A {@code ByteBuffer} is kept reachable for that long,
 * and its position does not change. A callback may be null.
 */
public class UcpEndpoint extends UcxNativeStruct implements Closeable {
    /** No address is longer. */
    private static final int MAX_ADDRESS_BYTES = 1 << 16;
    private static final long CLOSE_PATIENCE = TimeUnit.MILLISECONDS.toNanos(100);

    final Connection connection;

    // The worker's lock guards these.
    final Queue<UcpRequest> streamReceives = new ArrayDeque<>(1);
    int outgoing;
    boolean knowsOfLoss;
    private Closing closing;

    private final Engine engine;
    /** It is null for an endpoint that was made for replies. */
    private final String description;
    private final UcpEndpointErrorHandler errorHandler;

    /** As {@link UcpWorker#newEndpoint}. */
    public UcpEndpoint(UcpWorker worker, UcpEndpointParams params) {
        engine = worker.engine;
        description = params.toString();
        setNativeId(Ids.next());
        boolean isShared = params.connectionRequest == null && params.socketAddress == null;
        // UCX does not notice the end of a worker that it knows by address, unless it is asked to.
        boolean throwsLoss = params.errorHandler == null && (!isShared || params.handlesPeerErrors);
        errorHandler = throwsLoss ? UcpEndpoint::throwLoss : params.errorHandler;
        long caller = params.connectionRequest == null ? 0 : params.connectionRequest.take();
        engine.lock.lock();
        try {
            connection = engine.connections.of(caller == 0 ? connect(params, worker.clientId) : accept(caller));
            connection.attach(this, !isShared);
        } finally {
            engine.lock.unlock();
        }
    }

    /** For replies to a peer to which the program has no endpoint. The caller holds the lock. */
    UcpEndpoint(Engine engine, Connection connection) {
        this.engine = engine;
        this.connection = connection;
        description = null;
        errorHandler = null;
        setNativeId(Ids.next());
        connection.attach(this, false);
    }

    private long connect(UcpEndpointParams params, long clientId) {
        if (params.socketAddress != null) {
            String from = params.localAddress == null ? null : SocketAddresses.format(params.localAddress);
            return Native.dial(engine.worker(), SocketAddresses.format(params.socketAddress), from, params.sendsClientId ? clientId : 0);
        } else if (params.workerAddress == null) {
            throw Status.invalid("an endpoint needs setUcpAddress, setSocketAddress or setConnectionRequest");
        }
        return Native.connect(engine.worker(), Arguments.bytesFrom(params.workerAddress, 0, MAX_ADDRESS_BYTES));
    }

    private long accept(long caller) {
        if (engine.isClosed()) {
            Native.answer(0, caller);
        }
        return Native.answer(engine.worker(), caller);
    }

    private static void throwLoss(UcpEndpoint endpoint, int status, String text) {
        throw new UcxException(endpoint + " has failed: " + text, status);
    }

    /** Returns this end of the call that made the endpoint. It throws for one that was made from a worker's address. */
    public InetSocketAddress getLocalAddress() {
        return socketAddress(true);
    }

    /** Returns the other end of that call. */
    public InetSocketAddress getRemoteAddress() {
        return socketAddress(false);
    }

    private InetSocketAddress socketAddress(boolean isLocal) {
        String text = engine.call(worker -> Native.socketAddress(worker, openHandle(), isLocal));
        if (text == null) {
            throw Status.exception(Status.NOT_CONNECTED, "only an endpoint that has called or accepted has socket addresses");
        }
        return SocketAddresses.parse(text);
    }

    /** Opens the peer's memory by the key at the buffer's position. */
    public UcpRemoteKey unpackRemoteKey(ByteBuffer rkeyBuffer) {
        PackedKey packed = PackedKey.read(rkeyBuffer);
        return engine.call(worker -> new UcpRemoteKey(engine, connection, Native.openRemote(worker, openHandle(), packed.key), packed));
    }

    /** Writes the bytes from a direct buffer's position to its limit into the peer's memory. A flush tells when they are in place. */
    public UcpRequest putNonBlocking(ByteBuffer src, long remoteAddress, UcpRemoteKey remoteKey, UcxCallback callback) {
        UcpRequest request = new UcpRequest(Operation.PUT, this, callback);
        return engine.requests.start(request, remoteKey.handle, src, remoteKey.offsetFor(request, remoteAddress), 0);
    }

    /** The same, from a raw address. */
    public UcpRequest putNonBlocking(long localAddress, long size, long remoteAddress, UcpRemoteKey remoteKey, UcxCallback callback) {
        UcpRequest request = new UcpRequest(Operation.PUT, this, callback);
        return engine.requests.start(request, remoteKey.handle, localAddress, size, remoteKey.offsetFor(request, remoteAddress), 0);
    }

    /** The same, for a buffer of that memory type. */
    public UcpRequest putNonBlocking(long localAddress, long size, long remoteAddress, UcpRemoteKey remoteKey, UcxCallback callback,
            int memoryType) {
        Arguments.checkMemoryType(memoryType);
        return putNonBlocking(localAddress, size, remoteAddress, remoteKey, callback);
    }

    /** The same, with parameters or null. */
    public UcpRequest putNonBlocking(long localAddress, long size, long remoteAddress, UcpRemoteKey remoteKey, UcxCallback callback,
            UcpRequestParams params) {
        Arguments.check(params);
        return putNonBlocking(localAddress, size, remoteAddress, remoteKey, callback);
    }

    /** A put without a request. The buffer may be reused after a flush. */
    public void putNonBlockingImplicit(ByteBuffer src, long remoteAddress, UcpRemoteKey remoteKey) {
        putNonBlocking(src, remoteAddress, remoteKey, null);
    }

    /** The same, from a raw address. */
    public void putNonBlockingImplicit(long localAddress, long size, long remoteAddress, UcpRemoteKey remoteKey) {
        putNonBlocking(localAddress, size, remoteAddress, remoteKey, null);
    }

    /** Fills a direct buffer, from its position to its limit, from the peer's memory. */
    public UcpRequest getNonBlocking(long remoteAddress, UcpRemoteKey remoteKey, ByteBuffer dst, UcxCallback callback) {
        UcpRequest request = new UcpRequest(Operation.GET, this, callback);
        return engine.requests.start(request, remoteKey.handle, dst, remoteKey.offsetFor(request, remoteAddress), 0);
    }

    /** The same, to a raw address. */
    public UcpRequest getNonBlocking(long remoteAddress, UcpRemoteKey remoteKey, long localAddress, long size, UcxCallback callback) {
        UcpRequest request = new UcpRequest(Operation.GET, this, callback);
        return engine.requests.start(request, remoteKey.handle, localAddress, size, remoteKey.offsetFor(request, remoteAddress), 0);
    }

    /** The same, for a buffer of that memory type. */
    public UcpRequest getNonBlocking(long remoteAddress, UcpRemoteKey remoteKey, long localAddress, long size, UcxCallback callback,
            int memoryType) {
        Arguments.checkMemoryType(memoryType);
        return getNonBlocking(remoteAddress, remoteKey, localAddress, size, callback);
    }

    /** The same, with parameters or null. */
    public UcpRequest getNonBlocking(long remoteAddress, UcpRemoteKey remoteKey, long localAddress, long size, UcxCallback callback,
            UcpRequestParams params) {
        Arguments.check(params);
        return getNonBlocking(remoteAddress, remoteKey, localAddress, size, callback);
    }

    /** A get without a request. The buffer is filled after a flush. */
    public void getNonBlockingImplicit(long remoteAddress, UcpRemoteKey remoteKey, ByteBuffer dst) {
        getNonBlocking(remoteAddress, remoteKey, dst, null);
    }

    /** The same, to a raw address. */
    public void getNonBlockingImplicit(long remoteAddress, UcpRemoteKey remoteKey, long localAddress, long size) {
        getNonBlocking(remoteAddress, remoteKey, localAddress, size, null);
    }

    /** Sends the bytes from a direct buffer's position to its limit. A long message waits for its receive. */
    public UcpRequest sendTaggedNonBlocking(ByteBuffer sendBuffer, long tag, UcxCallback callback) {
        return engine.requests.start(new UcpRequest(Operation.SEND_TAGGED, this, callback), connection.handle, sendBuffer, tag, 0);
    }

    /** The same, with tag 0. */
    public UcpRequest sendTaggedNonBlocking(ByteBuffer sendBuffer, UcxCallback callback) {
        return sendTaggedNonBlocking(sendBuffer, 0, callback);
    }

    /** Sends a tagged message from a raw address. */
    public UcpRequest sendTaggedNonBlocking(long localAddress, long size, long tag, UcxCallback callback) {
        return engine.requests.start(new UcpRequest(Operation.SEND_TAGGED, this, callback), connection.handle, localAddress, size, tag, 0);
    }

    /** The same, for a buffer of that memory type. */
    public UcpRequest sendTaggedNonBlocking(long localAddress, long size, long tag, UcxCallback callback, int memoryType) {
        Arguments.checkMemoryType(memoryType);
        return sendTaggedNonBlocking(localAddress, size, tag, callback);
    }

    /** The same, with parameters or null. */
    public UcpRequest sendTaggedNonBlocking(long localAddress, long size, long tag, UcxCallback callback, UcpRequestParams params) {
        Arguments.check(params);
        return sendTaggedNonBlocking(localAddress, size, tag, callback);
    }

    /** Sends several buffers as one tagged message. */
    public UcpRequest sendTaggedNonBlocking(long[] localAddresses, long[] sizes, long tag, UcxCallback callback) {
        UcpRequest request = new UcpRequest(Operation.SEND_TAGGED, this, callback);
        return engine.requests.start(request, connection.handle, localAddresses, sizes, tag, 0);
    }

    /** The same, for a buffer of that memory type. */
    public UcpRequest sendTaggedNonBlocking(long[] localAddresses, long[] sizes, long tag, UcxCallback callback, int memoryType) {
        Arguments.checkMemoryType(memoryType);
        return sendTaggedNonBlocking(localAddresses, sizes, tag, callback);
    }

    /** The same, with parameters or null. */
    public UcpRequest sendTaggedNonBlocking(long[] localAddresses, long[] sizes, long tag, UcxCallback callback, UcpRequestParams params) {
        Arguments.check(params);
        return sendTaggedNonBlocking(localAddresses, sizes, tag, callback);
    }

    /** Appends the bytes from a direct buffer's position to its limit to the stream. */
    public UcpRequest sendStreamNonBlocking(ByteBuffer buffer, UcxCallback callback) {
        return engine.requests.start(new UcpRequest(Operation.SEND_STREAM, this, callback), connection.handle, buffer, 0, 0);
    }

    /** Appends to the stream from a raw address. */
    public UcpRequest sendStreamNonBlocking(long localAddress, long size, UcxCallback callback) {
        return engine.requests.start(new UcpRequest(Operation.SEND_STREAM, this, callback), connection.handle, localAddress, size, 0, 0);
    }

    /** The same, for a buffer of that memory type. */
    public UcpRequest sendStreamNonBlocking(long localAddress, long size, UcxCallback callback, int memoryType) {
        Arguments.checkMemoryType(memoryType);
        return sendStreamNonBlocking(localAddress, size, callback);
    }

    /** The same, with parameters or null. */
    public UcpRequest sendStreamNonBlocking(long localAddress, long size, UcxCallback callback, UcpRequestParams params) {
        Arguments.check(params);
        return sendStreamNonBlocking(localAddress, size, callback);
    }

    /** Appends several buffers to the stream. */
    public UcpRequest sendStreamNonBlocking(long[] localAddresses, long[] sizes, UcxCallback callback) {
        return engine.requests.start(new UcpRequest(Operation.SEND_STREAM, this, callback), connection.handle, localAddresses, sizes, 0, 0);
    }

    /** The same, for a buffer of that memory type. */
    public UcpRequest sendStreamNonBlocking(long[] localAddresses, long[] sizes, UcxCallback callback, int memoryType) {
        Arguments.checkMemoryType(memoryType);
        return sendStreamNonBlocking(localAddresses, sizes, callback);
    }

    /** The same, with parameters or null. */
    public UcpRequest sendStreamNonBlocking(long[] localAddresses, long[] sizes, UcxCallback callback, UcpRequestParams params) {
        Arguments.check(params);
        return sendStreamNonBlocking(localAddresses, sizes, callback);
    }

    /** Takes the stream's next bytes into a direct buffer: at least one, or with UCP_STREAM_RECV_FLAG_WAITALL all that fit. */
    public UcpRequest recvStreamNonBlocking(ByteBuffer buffer, long flags, UcxCallback callback) {
        return engine.requests.start(streamReceive(flags, callback), connection.handle, buffer, 0, 0);
    }

    /** Takes the stream's next bytes to a raw address. */
    public UcpRequest recvStreamNonBlocking(long localAddress, long size, long flags, UcxCallback callback) {
        return engine.requests.start(streamReceive(flags, callback), connection.handle, localAddress, size, 0, 0);
    }

    /** The same, for a buffer of that memory type. */
    public UcpRequest recvStreamNonBlocking(long localAddress, long size, long flags, UcxCallback callback, int memoryType) {
        Arguments.checkMemoryType(memoryType);
        return recvStreamNonBlocking(localAddress, size, flags, callback);
    }

    /** The same, with parameters or null. */
    public UcpRequest recvStreamNonBlocking(long localAddress, long size, long flags, UcxCallback callback, UcpRequestParams params) {
        Arguments.check(params);
        return recvStreamNonBlocking(localAddress, size, flags, callback);
    }

    /** Takes the stream's next bytes into several buffers. */
    public UcpRequest recvStreamNonBlocking(long[] localAddresses, long[] sizes, long flags, UcxCallback callback) {
        return engine.requests.start(streamReceive(flags, callback), connection.handle, localAddresses, sizes, 0, 0);
    }

    /** The same, for a buffer of that memory type. */
    public UcpRequest recvStreamNonBlocking(long[] localAddresses, long[] sizes, long flags, UcxCallback callback, int memoryType) {
        Arguments.checkMemoryType(memoryType);
        return recvStreamNonBlocking(localAddresses, sizes, flags, callback);
    }

    /** The same, with parameters or null. */
    public UcpRequest recvStreamNonBlocking(long[] localAddresses, long[] sizes, long flags, UcxCallback callback,
            UcpRequestParams params) {
        Arguments.check(params);
        return recvStreamNonBlocking(localAddresses, sizes, flags, callback);
    }

    /** Sends a message to the peer's handler for that id, with UCP_AM_SEND flags. The header is copied at once. */
    public UcpRequest sendAmNonBlocking(int activeMessageId, long headerAddress, long headerLength, long dataAddress, long dataLength,
            long flags, UcxCallback callback) {
        Arguments.checkMessageId(activeMessageId);
        Arguments.checkRange(headerAddress, headerLength);
        if (headerLength > ActiveMessages.MAX_HEADER) {
            throw Status.invalid("a header has up to " + ActiveMessages.MAX_HEADER + " bytes, and not " + headerLength);
        }
        return engine.requests.start(new UcpRequest(activeKind(flags), this, callback), connection.handle, dataAddress, dataLength,
            headerAddress, headerLength << Short.SIZE | activeMessageId);
    }

    /** The same, for a buffer of that memory type. */
    public UcpRequest sendAmNonBlocking(int activeMessageId, long headerAddress, long headerLength, long dataAddress, long dataLength,
            long flags, UcxCallback callback, int memoryType) {
        Arguments.checkMemoryType(memoryType);
        return sendAmNonBlocking(activeMessageId, headerAddress, headerLength, dataAddress, dataLength, flags, callback);
    }

    /** The same, with parameters or null. */
    public UcpRequest sendAmNonBlocking(int activeMessageId, long headerAddress, long headerLength, long dataAddress, long dataLength,
            long flags, UcxCallback callback, UcpRequestParams params) {
        Arguments.check(params);
        return sendAmNonBlocking(activeMessageId, headerAddress, headerLength, dataAddress, dataLength, flags, callback);
    }

    /** Ends when the earlier sends have, and the earlier puts and gets are complete at both ends. */
    public UcpRequest flushNonBlocking(UcxCallback callback) {
        return engine.requests.start(new UcpRequest(Operation.FLUSH, this, callback), connection.handle, 0L, 0L, 0, 0);
    }

    /** Closes the endpoint without waiting for the peer. What is under way ends with UCS_ERR_CANCELED, before this request does. */
    public UcpRequest closeNonBlockingForce() {
        return startClose(true);
    }

    /** Closes the endpoint after a flush, and cancels its stream's receives. A second close returns the first one's request. */
    public UcpRequest closeNonBlockingFlush() {
        return startClose(false);
    }

    /** As {@link #closeNonBlockingFlush}, and waits up to 100 ms for the flush. The worker's progress does any rest. */
    @Override
    public void close() {
        UcpRequest request = startClose(false);
        setNativeId(null);
        long start = System.nanoTime();
        while (!request.isCompleted() && advanceClose() && System.nanoTime() - start < CLOSE_PATIENCE) {
            Thread.yield();
        }
        while (!request.isCompleted()) {
            engine.lock.lock();
            Ending ending = engine.dispatcher.takeEnding(ended -> ended.endpoint == this);
            engine.lock.unlock();
            if (ending == null) {
                return;
            }
            ending.deliver();
        }
    }

    /** Returns whether there is more to wait for. */
    private boolean advanceClose() {
        engine.lock.lock();
        try {
            if (engine.isClosed() || !closing.isBusy()) {
                return false;
            }
            engine.collectQuietly();
            return true;
        } catch (UcxException failure) {
            // What lasts of it fails the next progress, and must not cut the program's cleaning up short.
            return false;
        } finally {
            engine.lock.unlock();
        }
    }

    private UcpRequest startClose(boolean byForce) {
        engine.lock.lock();
        try {
            if (closing == null && engine.isClosed()) {
                return new UcpRequest(Operation.COMPOUND, null, null);
            } else if (closing == null) {
                closing = new Closing(engine, this);
                closing.start(byForce);
            } else if (byForce) {
                closing.force();
            }
            return closing.request;
        } finally {
            engine.lock.unlock();
        }
    }

    @Override
    public String toString() {
        return "UcpEndpoint(id=" + getNativeId() + ", " + (isForReplies() ? "for replies" : description) + ")";
    }

    private UcpRequest streamReceive(long flags, UcxCallback callback) {
        boolean waitsForAll = (flags & UcpConstants.UCP_STREAM_RECV_FLAG_WAITALL) != 0;
        return new UcpRequest(waitsForAll ? Operation.FILL_FROM_STREAM : Operation.RECEIVE_STREAM, this, callback);
    }

    private static int activeKind(long flags) {
        boolean isInline = (flags & UcpConstants.UCP_AM_SEND_FLAG_EAGER) != 0;
        if ((flags & UcpConstants.UCP_AM_SEND_FLAG_RNDV) == 0) {
            return isInline ? Operation.SEND_ACTIVE_INLINE : Operation.SEND_ACTIVE;
        } else if (isInline) {
            throw Status.invalid("UCP_AM_SEND_FLAG_EAGER and UCP_AM_SEND_FLAG_RNDV exclude each other");
        }
        return Operation.SEND_ACTIVE_ON_DEMAND;
    }

    private long openHandle() {
        if (closing != null) {
            throw Status.closed("endpoint");
        }
        return connection.handle;
    }

    /** A stream keeps what has arrived before a loss. */
    void checkUsable(int kind) {
        openHandle();
        if (knowsOfLoss && !Operation.readsStream(kind)) {
            connection.checkNotLost();
        }
    }

    void started(UcpRequest request) {
        if (Operation.readsStream(request.kind)) {
            streamReceives.add(request);
        } else {
            outgoing++;
            connection.outgoing++;
        }
    }

    void ended(UcpRequest request) {
        if (Operation.readsStream(request.kind)) {
            streamReceives.remove(request);
        } else {
            outgoing--;
            connection.outgoing--;
        }
        if (closing != null) {
            closing.endIfDone();
        }
    }

    boolean hasRequests() {
        return outgoing > 0 || !streamReceives.isEmpty();
    }

    boolean isForReplies() {
        return description == null;
    }

    void reportLoss(int status, String text) throws Exception {
        if (errorHandler != null) {
            errorHandler.onError(this, status, text);
        }
    }
}
