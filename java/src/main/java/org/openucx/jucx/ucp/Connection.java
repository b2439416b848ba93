package org.openucx.jucx.ucp;

import java.util.ArrayList;
import java.util.List;

/**
 * The way to one peer. One that was dialled or accepted has a single endpoint. All the endpoints that two workers make from each
 * other's addresses share one, which stays until it is lost. As an event, it tells them of the loss.
 */
final class Connection implements Event {
    final long handle;

    /** The operations that a flush would wait for. */
    int outgoing;

    private final Engine engine;
    private final List<UcpEndpoint> open = new ArrayList<>(1);
    /** The endpoint of one that was dialled or accepted, even after its close. */
    private UcpEndpoint owner;
    /** Endpoints whose close has begun and still needs the handle. */
    private int closing;
    private int lossStatus = Status.OK;
    private String lossDetail;
    private boolean hasWaited;
    private boolean isRetired;

    Connection(Engine engine, long handle) {
        this.engine = engine;
        this.handle = handle;
    }

    boolean isShared() {
        return owner == null;
    }

    boolean isLost() {
        return lossStatus != Status.OK;
    }

    void checkNotLost() {
        if (isLost()) {
            throw Status.exception(lossStatus, lossDetail);
        }
    }

    void attach(UcpEndpoint endpoint, boolean isOwner) {
        if (isOwner) {
            owner = endpoint;
        }
        open.add(endpoint);
    }

    void beginClose(UcpEndpoint endpoint) {
        open.remove(endpoint);
        closing++;
    }

    void endClose() {
        closing--;
        retireIfUnused();
    }

    /** Returns the endpoint that an active message's handler gets. */
    UcpEndpoint replyEndpoint() {
        if (owner != null) {
            return owner;
        }
        return open.isEmpty() ? new UcpEndpoint(engine, this) : open.get(0);
    }

    void lose(int status, String detail) {
        if (!isLost()) {
            lossStatus = status;
            lossDetail = detail;
            engine.dispatcher.add(this);
        }
    }

    /** An open endpoint can still read what its stream has brought. Nobody closes one that was only made for replies. */
    private void retireIfUnused() {
        if (!isRetired && closing == 0 && (isLost() || !isShared()) && open.stream().allMatch(UcpEndpoint::isForReplies)) {
            isRetired = true;
            engine.connections.retire(this);
        }
    }

    /** A peer may close right after its last message. A wait for that message must return before an error handler can throw. */
    @Override
    public boolean waitsForNextProgress() {
        boolean waits = !hasWaited;
        hasWaited = true;
        return waits;
    }

    @Override
    public void deliver() throws Exception {
        for (UcpEndpoint endpoint = nextToTell(); endpoint != null; endpoint = nextToTell()) {
            boolean hasReturned = false;
            try {
                endpoint.reportLoss(lossStatus, Status.text(lossStatus, lossDetail));
                hasReturned = true;
            } finally {
                if (!hasReturned) {
                    engine.release(worker -> engine.dispatcher.putBack(this));
                }
            }
        }
    }

    private UcpEndpoint nextToTell() {
        engine.lock.lock();
        try {
            for (UcpEndpoint endpoint : open) {
                if (!endpoint.knowsOfLoss && !engine.isClosed()) {
                    endpoint.knowsOfLoss = true;
                    return endpoint;
                }
            }
            retireIfUnused();
            return null;
        } finally {
            engine.lock.unlock();
        }
    }
}
