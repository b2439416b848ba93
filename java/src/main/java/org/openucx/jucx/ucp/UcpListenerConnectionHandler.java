package org.openucx.jucx.ucp;

/** Hears of a listener's callers. */
public interface UcpListenerConnectionHandler {
    /** Runs in the worker's progress. The request may be answered now or later. */
    void onConnectionRequest(UcpConnectionRequest connectionRequest);
}
