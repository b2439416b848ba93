package org.openucx.jucx.ucp;

import java.net.InetSocketAddress;

import org.openucx.jucx.UcxNativeStruct;

/** A caller that has proved the listener's secret. Making an endpoint from it, on any worker, accepts it. */
public class UcpConnectionRequest extends UcxNativeStruct {
    private final Engine engine;
    private final long caller;
    private final long clientId;
    private final InetSocketAddress clientAddress;

    UcpConnectionRequest(Engine engine, long caller, long clientId, InetSocketAddress clientAddress) {
        this.engine = engine;
        this.caller = caller;
        this.clientId = clientId;
        this.clientAddress = clientAddress;
        setNativeId(Ids.next());
    }

    /** Returns where the call came from. */
    public InetSocketAddress getClientAddress() {
        return clientAddress;
    }

    /** Returns the id of the caller's worker if it was sent, and otherwise 0. */
    public long getClientId() {
        return clientId;
    }

    /** Turns the caller away, whose endpoint fails with UCS_ERR_REJECTED. */
    public void reject() {
        engine.release(worker -> Native.answer(0, Native.takeCaller(worker, caller)));
    }

    /** Returns what {@link Native#answer} must get. */
    long take() {
        return engine.call(worker -> Native.takeCaller(worker, caller));
    }
}
