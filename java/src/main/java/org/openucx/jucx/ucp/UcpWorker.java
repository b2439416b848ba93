package org.openucx.jucx.ucp;

import java.io.Closeable;
import java.nio.ByteBuffer;

import org.openucx.jucx.UcxCallback;
import org.openucx.jucx.UcxNativeStruct;

/**
 * One end of any number of connections. Any thread may call it. Requests end, and callbacks run, while some thread makes
 * {@link #progress}. Buffers are treated as by a {@link UcpEndpoint}.
 */
public class UcpWorker extends UcxNativeStruct implements Closeable {
    /** A wait that stays in native code for so many polls sees its message sooner, and still leaves the lock every microsecond or so. */
    private static final int POLLS_PER_CALL = 32;

    final Engine engine;
    final long clientId;

    /** As {@link UcpContext#newWorker}. */
    public UcpWorker(UcpContext context, UcpWorkerParams params) {
        if (params.hasEventFd) {
            throw Status.unsupported("UcpWorkerParams.setEventFD; poll the worker's getEventFD instead");
        }
        clientId = params.clientId;
        engine = new Engine(context.parameters, context.exposures);
        setNativeId(Ids.next());
        try {
            context.exposures.add(engine);
        } catch (RuntimeException failure) {
            engine.close();
            throw failure;
        }
    }

    /** Makes an endpoint, without waiting for its peer. Operations may be started on it at once. */
    public UcpEndpoint newEndpoint(UcpEndpointParams params) {
        return new UcpEndpoint(this, params);
    }

    /** Starts to listen. */
    public UcpListener newListener(UcpListenerParams params) {
        return new UcpListener(this, params);
    }

    /**
     * Ends the worker with its endpoints and listeners, after up to a second for its sends. Every request then has its last status,
     * but no further callback runs.
     */
    @Override
    public void close() {
        setNativeId(null);
        engine.close();
    }

    /** Returns the most bytes that an active message's header may have. */
    public long getMaxAmHeaderSize() {
        return ActiveMessages.MAX_HEADER;
    }

    /** Sets the handler for an id from 0 to 65535, or with null removes it. The flags have no effect. */
    public void setAmRecvHandler(int amId, UcpAmRecvCallback callback, long flags) {
        engine.messages.setHandler(amId, callback);
    }

    /** The same, without flags. */
    public void setAmRecvHandler(int amId, UcpAmRecvCallback callback) {
        setAmRecvHandler(amId, callback, 0);
    }

    /** Removes the handler for an id. */
    public void removeAmRecvHandler(int amId) {
        engine.messages.setHandler(amId, null);
    }

    /** Releases an active message's data, by its {@linkplain UcpAmData#getDataHandle handle}. */
    public void amDataRelease(long address) {
        engine.messages.release(engine.messages.find(address));
    }

    /** As {@link UcpAmData#receive}, by the data's handle. The parameters may be null. */
    public UcpRequest recvAmDataNonBlocking(long dataDesc, long address, long size, UcxCallback callback, UcpRequestParams params) {
        Arguments.check(params);
        return engine.messages.receive(engine.messages.find(dataDesc), address, size, callback);
    }

    /** The same, for a buffer of that memory type. */
    public UcpRequest recvAmDataNonBlocking(long dataDesc, long address, long size, UcxCallback callback, int memoryType) {
        Arguments.checkMemoryType(memoryType);
        return recvAmDataNonBlocking(dataDesc, address, size, callback, null);
    }

    /**
     * Moves data and runs callbacks, without waiting. Returns 0 if nothing has happened.
     *
     * @throws Exception whatever a callback throws; the callbacks after it run in the next call
     */
    public int progress() throws Exception {
        int count = engine.progress(1);
        if (count < 0) {
            throw Status.closed("worker");
        }
        return count;
    }

    /** Makes progress, without sleeping, until the request has ended. */
    public void progressRequest(UcpRequest request) throws Exception {
        while (!request.isCompleted()) {
            if (engine.progress(POLLS_PER_CALL) < 0 && !request.isCompleted()) {
                throw Status.closed("worker");
            }
        }
    }

    /** As {@link UcpEndpoint#flushNonBlocking}, for all endpoints. */
    public UcpRequest flushNonBlocking(UcxCallback callback) {
        return WorkerFlush.start(engine, callback);
    }

    /** Sleeps until a progress is due, for a second at most. A {@link #signal}, a close or an interrupt ends it too. */
    public void waitForEvents() {
        engine.sleep.await();
    }

    /** Ends the current waits or else the next one, and makes an armed descriptor readable. */
    public void signal() {
        engine.sleep.signal();
    }

    /** Prepares a sleep on {@link #getEventFD}. It throws with UCS_ERR_BUSY if a progress or a signal is due. */
    public void arm() {
        if (!engine.sleep.arm()) {
            throw Status.exception(Status.BUSY, null);
        }
    }

    /** Returns a descriptor that becomes readable after {@link #arm}: when there is work, and at least every 50 ms. */
    public int getEventFD() {
        return engine.call(Native::descriptor);
    }

    /** Receives the oldest message whose tag agrees in the mask's bits, into a direct buffer from its position to its limit. */
    public UcpRequest recvTaggedNonBlocking(ByteBuffer recvBuffer, long tag, long tagMask, UcxCallback callback) {
        return engine.requests.start(new UcpRequest(Operation.RECEIVE_TAGGED, null, callback), 0, recvBuffer, tag, tagMask);
    }

    /** The same, for any tag. */
    public UcpRequest recvTaggedNonBlocking(ByteBuffer recvBuffer, UcxCallback callback) {
        return recvTaggedNonBlocking(recvBuffer, 0, 0, callback);
    }

    /** Receives a tagged message to a raw address. */
    public UcpRequest recvTaggedNonBlocking(long localAddress, long size, long tag, long tagMask, UcxCallback callback) {
        return engine.requests.start(new UcpRequest(Operation.RECEIVE_TAGGED, null, callback), 0, localAddress, size, tag, tagMask);
    }

    /** The same, for a buffer of that memory type. */
    public UcpRequest recvTaggedNonBlocking(long localAddress, long size, long tag, long tagMask, UcxCallback callback, int memoryType) {
        Arguments.checkMemoryType(memoryType);
        return recvTaggedNonBlocking(localAddress, size, tag, tagMask, callback);
    }

    /** The same, with parameters or null. */
    public UcpRequest recvTaggedNonBlocking(long localAddress, long size, long tag, long tagMask, UcxCallback callback,
            UcpRequestParams params) {
        Arguments.check(params);
        return recvTaggedNonBlocking(localAddress, size, tag, tagMask, callback);
    }

    /** Receives a tagged message into several buffers. */
    public UcpRequest recvTaggedNonBlocking(long[] localAddresses, long[] sizes, long tag, long tagMask, UcxCallback callback) {
        return engine.requests.start(new UcpRequest(Operation.RECEIVE_TAGGED, null, callback), 0, localAddresses, sizes, tag, tagMask);
    }

    /** The same, for a buffer of that memory type. */
    public UcpRequest recvTaggedNonBlocking(long[] localAddresses, long[] sizes, long tag, long tagMask, UcxCallback callback,
            int memoryType) {
        Arguments.checkMemoryType(memoryType);
        return recvTaggedNonBlocking(localAddresses, sizes, tag, tagMask, callback);
    }

    /** The same, with parameters or null. */
    public UcpRequest recvTaggedNonBlocking(long[] localAddresses, long[] sizes, long tag, long tagMask, UcxCallback callback,
            UcpRequestParams params) {
        Arguments.check(params);
        return recvTaggedNonBlocking(localAddresses, sizes, tag, tagMask, callback);
    }

    /** Describes the message that such a receive would get now, or returns null. One that is removed can be received only by that. */
    public UcpTagMessage tagProbeNonBlocking(long tag, long tagMask, boolean remove) {
        return engine.call(worker -> {
            long handle = Native.probe(worker, tag, tagMask, remove);
            return handle == Native.NOT_YET ? null : new UcpTagMessage(engine, handle, engine.board.foundLength(), engine.board.foundTag());
        });
    }

    /** Receives a message that a probe has removed, into a direct buffer. */
    public UcpRequest recvTaggedMessageNonBlocking(ByteBuffer buffer, UcpTagMessage message, UcxCallback callback) {
        return engine.requests.start(new UcpRequest(Operation.RECEIVE_CLAIMED, null, callback), message.handleOn(engine), buffer, 0, 0);
    }

    /** The same, to a raw address. */
    public UcpRequest recvTaggedMessageNonBlocking(long address, long size, UcpTagMessage message, UcxCallback callback) {
        UcpRequest request = new UcpRequest(Operation.RECEIVE_CLAIMED, null, callback);
        return engine.requests.start(request, message.handleOn(engine), address, size, 0, 0);
    }

    /** The same, for a buffer of that memory type. */
    public UcpRequest recvTaggedMessageNonBlocking(long address, long size, UcpTagMessage message, UcxCallback callback, int memoryType) {
        Arguments.checkMemoryType(memoryType);
        return recvTaggedMessageNonBlocking(address, size, message, callback);
    }

    /** The same, with parameters or null. */
    public UcpRequest recvTaggedMessageNonBlocking(long address, long size, UcpTagMessage message, UcxCallback callback,
            UcpRequestParams params) {
        Arguments.check(params);
        return recvTaggedMessageNonBlocking(address, size, message, callback);
    }

    /** Ends a receive that has no message yet with UCS_ERR_CANCELED. Any other request goes on, and one that has ended is an error. */
    public void cancelRequest(UcpRequest request) {
        if (request.isCompleted()) {
            throw Status.invalid("the request has ended already");
        }
        engine.requests.cancel(request);
    }

    /** Returns a new buffer with what {@link UcpEndpointParams#setUcpAddress} takes. Whoever can read it can become a peer. */
    public ByteBuffer getAddress() {
        return Arguments.directCopy(engine.call(Native::address));
    }
}
