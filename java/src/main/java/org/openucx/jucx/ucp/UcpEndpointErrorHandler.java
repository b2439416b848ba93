package org.openucx.jucx.ucp;

/** Hears that an open endpoint's peer has closed, has gone, or cannot be reached. */
public interface UcpEndpointErrorHandler {
    /** Runs once, in the worker's progress, which throws whatever this does. The endpoint must still be closed. */
    void onError(UcpEndpoint ep, int status, String errorMsg) throws Exception;
}
