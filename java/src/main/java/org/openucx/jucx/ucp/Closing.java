package org.openucx.jucx.ucp;

/**
 * The close of one endpoint, which ends after all of the endpoint's requests. It is used under the lock.
 *
 * <p>In UCX, closing an endpoint that was made from a worker's address is a local matter. So a shared connection is ended only
 * where force has no other way to get buffers back. One whose peer has gone is left alone, with the messages that it has brought.
 */
final class Closing {
    final UcpRequest request;

    private final Engine engine;
    private final UcpEndpoint endpoint;
    private final Connection connection;

    /** The steps that are under way, and one while a call of this class is. */
    private int steps;
    private boolean isFlushing;
    private boolean isForced;
    private boolean hasEnded;
    private int status = Status.OK;
    private String detail;

    Closing(Engine engine, UcpEndpoint endpoint) {
        this.engine = engine;
        this.endpoint = endpoint;
        connection = endpoint.connection;
        request = new UcpRequest(Operation.COMPOUND, endpoint, null);
    }

    /** Whether the endpoint's buffers may still be in use. */
    boolean isBusy() {
        return !hasEnded && (isFlushing || endpoint.hasRequests());
    }

    void start(boolean byForce) {
        engine.requests.begin(request);
        connection.beginClose(endpoint);
        steps++;
        engine.requests.cancelStreamReceives(endpoint);
        if (byForce) {
            force();
        } else if (!connection.isLost()) {
            flush();
        }
        endStep();
    }

    /** It may follow a close that waits for its flush. */
    void force() {
        if (hasEnded || isForced || connection.isLost() || connection.isShared() && endpoint.outgoing == 0) {
            return;
        }
        isForced = true;
        connection.lose(Status.CONNECTION_RESET, "an endpoint to the same worker was closed by force");
        step(Operation.ABORT, (result, text) -> { });
    }

    private void flush() {
        boolean hadWork = endpoint.outgoing > 0;
        isFlushing = true;
        step(Operation.FLUSH, (result, text) -> {
            isFlushing = false;
            // That the peer has gone first is no failure, unless something was still on its way there.
            if (!isForced && (hadWork || !Status.isLoss(result) && !connection.isLost())) {
                status = result;
                detail = text;
            }
            if (!connection.isShared() && !connection.isLost() && !Status.isLoss(result)) {
                step(Operation.CLOSE, (closed, unused) -> { });
            }
        });
    }

    private void step(int kind, Step next) {
        steps++;
        engine.requests.startStep(kind, connection.handle, (result, text) -> {
            next.ended(result, text);
            endStep();
        });
    }

    private void endStep() {
        steps--;
        endIfDone();
    }

    void endIfDone() {
        if (!hasEnded && steps == 0 && !endpoint.hasRequests()) {
            hasEnded = true;
            connection.endClose();
            engine.dispatcher.add(new Ending(request, status, detail));
        }
    }
}
