package org.openucx.jucx;

import org.openucx.jucx.ucp.UcpRequest;

/** Hears of a request's end: in the call that started it if it is done at once, and otherwise in a worker's progress. */
public class UcxCallback {
    /** The request is done. */
    public void onSuccess(UcpRequest request) { }

    /** The request has failed or was cancelled. Unless overridden, this throws a {@link UcxException}. */
    public void onError(int ucsStatus, String errorMsg) {
        throw new UcxException(errorMsg, ucsStatus);
    }
}
