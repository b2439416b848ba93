package org.openucx.jucx.ucp;

import java.net.Inet6Address;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.UnknownHostException;

/** Socket addresses cross to native code as text, always with numbers and never with names. */
final class SocketAddresses {
    private SocketAddresses() { }

    static String format(InetSocketAddress address) {
        if (address.isUnresolved()) {
            throw Status.invalid("the host of " + address + " is unknown");
        }
        InetAddress host = address.getAddress();
        String text = host.getHostAddress();
        if (host instanceof Inet6Address) {
            text = "[" + text.split("%")[0] + "%" + ((Inet6Address) host).getScopeId() + "]";
        }
        return text + ":" + address.getPort();
    }

    static InetSocketAddress parse(String text) {
        int colon = text.lastIndexOf(':');
        try {
            return new InetSocketAddress(InetAddress.getByName(text.substring(0, colon)), Integer.parseInt(text.substring(colon + 1)));
        } catch (UnknownHostException cause) {
            throw Status.invalid(text + " is no socket address: " + cause.getMessage());
        }
    }
}
