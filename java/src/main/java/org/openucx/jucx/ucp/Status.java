package org.openucx.jucx.ucp;

import org.openucx.jucx.UcxException;

/** The status codes that rucx gives, safe from a program that assigns to the public ones, and their texts. */
final class Status {
    static final int OK = 0;
    static final int IN_PROGRESS = 1;
    static final int NO_MEMORY = -4;
    static final int INVALID_PARAM = -5;
    /** The peer will not take this operation, though its connection may be well. */
    static final int UNREACHABLE = -6;
    static final int MESSAGE_TRUNCATED = -9;
    static final int NO_DEVICE = -14;
    static final int BUSY = -15;
    static final int CANCELED = -16;
    static final int UNSUPPORTED = -22;
    static final int REJECTED = -23;
    static final int NOT_CONNECTED = -24;
    static final int CONNECTION_RESET = -25;

    private Status() { }

    /** Programs match UCX's names, so those come first. */
    private static String name(int status) {
        switch (status) {
            case NO_MEMORY: return "Out of memory";
            case INVALID_PARAM: return "Invalid parameter";
            case UNREACHABLE: return "Destination is unreachable";
            case MESSAGE_TRUNCATED: return "Message truncated";
            case NO_DEVICE: return "No such device";
            case BUSY: return "Device is busy";
            case CANCELED: return "Request canceled";
            case UNSUPPORTED: return "Unsupported operation";
            case REJECTED: return "Operation rejected by remote peer";
            case NOT_CONNECTED: return "Endpoint is not connected";
            case CONNECTION_RESET: return "Connection reset by remote peer";
            default: return "Input/output error";
        }
    }

    static String text(int status, String detail) {
        return detail == null || status == CANCELED ? name(status) : name(status) + ": " + detail;
    }

    /** Native code calls this too. */
    static UcxException exception(int status, String detail) {
        if (status != NO_DEVICE) {
            return new UcxException(text(status, detail), status);
        }
        // JUCX's tests compare this message whole.
        UcxException exception = new UcxException(name(status), status);
        exception.initCause(new IllegalArgumentException(detail));
        return exception;
    }

    static UcxException invalid(String detail) {
        return exception(INVALID_PARAM, detail);
    }

    static UcxException unsupported(String what) {
        return exception(UNSUPPORTED, "rucx has no " + what);
    }

    static UcxException closed(String what) {
        return invalid("the " + what + " has been closed");
    }

    /** Whether an operation that ends so has lost its peer. */
    static boolean isLoss(int status) {
        return status == CONNECTION_RESET || status == NOT_CONNECTED || status == REJECTED;
    }
}
