package org.openucx.jucx.ucp;

/** Handles the active messages with one id. */
public interface UcpAmRecvCallback {
    /**
     * Runs in the worker's progress. The header lasts until it returns.
     *
     * @param replyEp leads to the sender
     * @return UCS_INPROGRESS to keep {@code amData} for later, and otherwise UCS_OK
     */
    int onReceive(long headerAddress, long headerSize, UcpAmData amData, UcpEndpoint replyEp);
}
