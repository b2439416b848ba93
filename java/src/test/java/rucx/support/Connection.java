package rucx.support;

import org.openucx.jucx.ucp.UcpEndpoint;

/** Both ends of a connection that a listener has accepted. */
public final class Connection {
    public UcpEndpoint dialled;
    public UcpEndpoint accepted;
    public final Losses dialledLosses = new Losses();
    public final Losses acceptedLosses = new Losses();
}
