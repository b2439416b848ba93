package rucx.support;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpEndpointErrorHandler;
import org.openucx.jucx.ucp.UcpEndpointParams;

/** An endpoint's error handler that records its calls. */
public final class Losses implements UcpEndpointErrorHandler {
    public final List<Integer> statuses = new CopyOnWriteArrayList<>();
    public volatile UcpEndpoint endpoint;
    public volatile String message;

    public UcpEndpointParams watch(UcpEndpointParams params) {
        return params.setPeerErrorHandlingMode().setErrorHandler(this);
    }

    public boolean any() {
        return !statuses.isEmpty();
    }

    @Override
    public void onError(UcpEndpoint failed, int status, String text) {
        endpoint = failed;
        message = text;
        statuses.add(status);
    }
}
