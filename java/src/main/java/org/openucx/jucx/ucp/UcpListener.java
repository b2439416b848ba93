package org.openucx.jucx.ucp;

import java.io.Closeable;
import java.net.InetSocketAddress;

import org.openucx.jucx.UcxNativeStruct;

/** A TCP port at which other workers call this one. Beyond loopback it needs the parameter secret_file. */
public class UcpListener extends UcxNativeStruct implements Closeable {
    private final Engine engine;
    private final long handle;
    private final InetSocketAddress address;

    /** As {@link UcpWorker#newListener}. */
    public UcpListener(UcpWorker worker, UcpListenerParams params) {
        UcpListenerConnectionHandler handler = params.handler;
        if (params.getSockAddr() == null || handler == null) {
            throw Status.invalid("a listener needs setSockAddr and setConnectionHandler");
        }
        String at = SocketAddresses.format(params.getSockAddr());
        engine = worker.engine;
        handle = engine.call(pointer -> engine.listeners.open(at, handler));
        address = SocketAddresses.parse(engine.call(pointer -> Native.listenerAddress(pointer, handle)));
        setNativeId(Ids.next());
    }

    /** Returns where it listens, with the port that the system has picked for 0. */
    public InetSocketAddress getAddress() {
        return address;
    }

    /** Frees the port. The requests that its handler has been given can still be answered. */
    @Override
    public void close() {
        engine.release(worker -> engine.listeners.close(handle));
        setNativeId(null);
    }
}
