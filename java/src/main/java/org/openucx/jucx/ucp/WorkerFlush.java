package org.openucx.jucx.ucp;

import org.openucx.jucx.UcxCallback;

/** UCX's flush of a worker covers its sends too, so this joins a flush of all accesses with one of each busy connection. */
final class WorkerFlush implements Step {
    private final Engine engine;
    private final UcpRequest request;
    private int parts;
    private int status = Status.OK;
    private String detail;

    private WorkerFlush(Engine engine, UcxCallback callback) {
        this.engine = engine;
        request = new UcpRequest(Operation.COMPOUND, null, callback);
    }

    static UcpRequest start(Engine engine, UcxCallback callback) {
        WorkerFlush flush = new WorkerFlush(engine, callback);
        return engine.call(worker -> flush.startParts()) ? engine.requests.finishAtOnce(flush.request) : flush.request;
    }

    /** Returns whether it is done at once, which it cannot be before the program has heard of the earlier requests. */
    private boolean startParts() {
        // One stands for this call, so that no part ends the whole early.
        parts = 2;
        engine.requests.startStep(Operation.FLUSH_ACCESSES, 0, this);
        boolean isQuiet = engine.dispatcher.isIdle();
        for (Connection connection : engine.connections.all()) {
            if (connection.outgoing > 0) {
                isQuiet = false;
                parts++;
                engine.requests.startStep(Operation.FLUSH, connection.handle, this);
            }
        }
        if (parts == 1 && status == Status.OK && isQuiet) {
            return true;
        }
        engine.requests.begin(request);
        ended(Status.OK, null);
        return false;
    }

    @Override
    public void ended(int result, String text) {
        if (status == Status.OK) {
            status = result;
            detail = text;
        }
        if (--parts == 0) {
            engine.dispatcher.add(new Ending(request, status, detail));
        }
    }
}
