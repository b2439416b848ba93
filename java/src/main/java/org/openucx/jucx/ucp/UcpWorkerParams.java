package org.openucx.jucx.ucp;

import java.nio.ByteBuffer;

import org.openucx.jucx.UcxParams;

/** Settings for a {@link UcpWorker}. */
public class UcpWorkerParams extends UcxParams {
    long clientId;
    boolean hasEventFd;

    @Override
    public UcpWorkerParams clear() {
        super.clear();
        clientId = 0;
        hasEventFd = false;
        return this;
    }

    /** Has no effect: any thread may call any worker. */
    public UcpWorkerParams requestThreadSafety() {
        return this;
    }

    /** Has no effect. In UCX it is a hint. */
    public UcpWorkerParams setCpu(int cpuNum) {
        return this;
    }

    /** Has no effect: every event wakes a worker. */
    public UcpWorkerParams requestWakeupRMA() {
        return this;
    }

    /** Has no effect: every event wakes a worker. */
    public UcpWorkerParams requestWakeupAMO() {
        return this;
    }

    /** Has no effect: every event wakes a worker. */
    public UcpWorkerParams requestWakeupTagSend() {
        return this;
    }

    /** Has no effect: every event wakes a worker. */
    public UcpWorkerParams requestWakeupTagRecv() {
        return this;
    }

    /** Has no effect: every event wakes a worker. */
    public UcpWorkerParams requestWakeupTX() {
        return this;
    }

    /** Has no effect: every event wakes a worker. */
    public UcpWorkerParams requestWakeupRX() {
        return this;
    }

    /** Has no effect: the descriptor stays readable until the next {@link UcpWorker#arm}. */
    public UcpWorkerParams requestWakeupEdge() {
        return this;
    }

    /** Has no effect, since it serves only {@link #setEventFD}. */
    public UcpWorkerParams setUserData(ByteBuffer userData) {
        if (!userData.isDirect()) {
            throw Status.invalid("the user data must be a direct buffer");
        }
        return this;
    }

    /** Unsupported: a worker with this setting cannot be made. Poll {@link UcpWorker#getEventFD} instead. */
    public UcpWorkerParams setEventFD(int eventFD) {
        hasEventFd = true;
        return this;
    }

    /** Sets what {@link UcpEndpointParams#sendClientId} sends. */
    public UcpWorkerParams setClientId(long clientId) {
        this.clientId = clientId;
        return this;
    }
}
