package org.openucx.jucx;

/** A call has failed. */
public class UcxException extends RuntimeException {
    private static final long serialVersionUID = 1L;

    private final int status;

    /** With no message, and status 0. */
    public UcxException() {
        status = 0;
    }

    /** With status 0. */
    public UcxException(String message) {
        this(message, 0);
    }

    /** With one of {@link org.openucx.jucx.ucs.UcsConstants.STATUS}. */
    public UcxException(String message, int status) {
        super(message);
        this.status = status;
    }

    /** Returns the status code, or 0 if it has none. */
    public int getStatus() {
        return status;
    }
}
