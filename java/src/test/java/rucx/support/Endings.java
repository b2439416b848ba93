package rucx.support;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.openucx.jucx.UcxCallback;
import org.openucx.jucx.ucp.UcpRequest;

/** A request's callback that records its calls. */
public final class Endings extends UcxCallback {
    /** For a success, the status that the request showed during the call. */
    public final List<Integer> statuses = new CopyOnWriteArrayList<>();
    public volatile UcpRequest request;
    public volatile long size;
    public volatile long tag;
    public volatile String message;
    public volatile Thread thread;

    public boolean any() {
        return !statuses.isEmpty();
    }

    @Override
    public void onSuccess(UcpRequest ended) {
        request = ended;
        size = ended.getRecvSize();
        tag = ended.getSenderTag();
        thread = Thread.currentThread();
        statuses.add(ended.getStatus());
    }

    @Override
    public void onError(int status, String text) {
        message = text;
        thread = Thread.currentThread();
        statuses.add(status);
    }
}
