package org.openucx.jucx.ucp;

import java.net.InetSocketAddress;

import org.openucx.jucx.UcxParams;

/** Settings for a {@link UcpListener}, which needs both. */
public class UcpListenerParams extends UcxParams {
    UcpListenerConnectionHandler handler;
    private InetSocketAddress address;

    @Override
    public UcpListenerParams clear() {
        super.clear();
        handler = null;
        address = null;
        return this;
    }

    /** Sets where to listen. With port 0 the system picks one. */
    public UcpListenerParams setSockAddr(InetSocketAddress sockAddr) {
        address = sockAddr;
        return this;
    }

    /** Sets who hears of callers. */
    public UcpListenerParams setConnectionHandler(UcpListenerConnectionHandler handler) {
        this.handler = handler;
        return this;
    }

    /** Returns what {@link #setSockAddr} was given. */
    public InetSocketAddress getSockAddr() {
        return address;
    }
}
