package org.openucx.jucx.ucp;

import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.util.StringJoiner;

import org.openucx.jucx.UcxParams;

/** Settings for a {@link UcpEndpoint}, which needs a worker's address, a socket address or a connection request. */
public class UcpEndpointParams extends UcxParams {
    ByteBuffer workerAddress;
    InetSocketAddress socketAddress;
    InetSocketAddress localAddress;
    UcpConnectionRequest connectionRequest;
    UcpEndpointErrorHandler errorHandler;
    boolean handlesPeerErrors;
    boolean sendsClientId;
    private String name;

    @Override
    public UcpEndpointParams clear() {
        super.clear();
        workerAddress = null;
        socketAddress = null;
        localAddress = null;
        connectionRequest = null;
        errorHandler = null;
        handlesPeerErrors = false;
        sendsClientId = false;
        name = null;
        return this;
    }

    /** Leads to the worker whose {@link UcpWorker#getAddress} is at the start of this buffer. */
    public UcpEndpointParams setUcpAddress(ByteBuffer ucpAddress) {
        workerAddress = ucpAddress;
        return this;
    }

    /** Has the peer's loss thrown from progress even without an error handler. Operations fail with it in any case. */
    public UcpEndpointParams setPeerErrorHandlingMode() {
        handlesPeerErrors = true;
        return this;
    }

    /** Sets where a call to a listener comes from. */
    public UcpEndpointParams setLocalSocketAddress(InetSocketAddress localSocketAddress) {
        localAddress = localSocketAddress;
        return this;
    }

    /** Leads to the worker that accepts a call to this listener. */
    public UcpEndpointParams setSocketAddress(InetSocketAddress socketAddress) {
        this.socketAddress = socketAddress;
        return this;
    }

    /** Has no effect: a worker's endpoints to itself share one stream. */
    public UcpEndpointParams setNoLoopbackMode() {
        return this;
    }

    /** Accepts a caller. */
    public UcpEndpointParams setConnectionRequest(UcpConnectionRequest connectionRequest) {
        this.connectionRequest = connectionRequest;
        return this;
    }

    /** Sets who hears of the peer's loss. */
    public UcpEndpointParams setErrorHandler(UcpEndpointErrorHandler errorHandler) {
        this.errorHandler = errorHandler;
        return this;
    }

    /** Sets a name for messages. */
    public UcpEndpointParams setName(String name) {
        this.name = name;
        return this;
    }

    /** Tells the listener the worker's {@linkplain UcpWorkerParams#setClientId client id}. */
    public UcpEndpointParams sendClientId() {
        sendsClientId = true;
        return this;
    }

    @Override
    public String toString() {
        StringJoiner parts = new StringJoiner(", ", "UcpEndpointParams{", "}");
        if (name != null) {
            parts.add("name=" + name);
        }
        if (workerAddress != null) {
            parts.add("to a worker's address");
        }
        if (socketAddress != null) {
            parts.add("to " + socketAddress);
        }
        if (localAddress != null) {
            parts.add("from " + localAddress);
        }
        if (connectionRequest != null) {
            parts.add("called from " + connectionRequest.getClientAddress());
        }
        return parts.toString();
    }
}
