package org.openucx.jucx.ucp;

/** The end of a request, whose status changes only just before its callback runs. */
final class Ending implements Event {
    final UcpRequest request;

    private final int status;
    private final String detail;

    Ending(UcpRequest request, int status, String detail) {
        this.request = request;
        this.status = status;
        this.detail = detail;
    }

    @Override
    public void deliver() {
        request.finish(status, detail);
    }

    @Override
    public void discard() {
        request.publish(status);
    }
}
