package rucx.compatible;

import static java.util.Collections.singletonList;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotEquals;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertSame;
import static org.junit.Assert.assertThrows;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_ERR_BUSY;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_ERR_NOT_CONNECTED;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_ERR_REJECTED;

import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.ByteBuffer;
import org.junit.Test;
import org.openucx.jucx.UcxException;
import org.openucx.jucx.ucp.UcpConnectionRequest;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpEndpointParams;
import org.openucx.jucx.ucp.UcpListener;
import org.openucx.jucx.ucp.UcpListenerParams;
import org.openucx.jucx.ucp.UcpRequest;
import org.openucx.jucx.ucp.UcpWorker;
import org.openucx.jucx.ucp.UcpWorkerParams;
import rucx.support.Connection;
import rucx.support.Losses;
import rucx.support.WorkerTest;

public class ListenerTest extends WorkerTest {
    @Test
    public void aListenerNamesThePortThatItWasGiven() {
        InetSocketAddress address = listen(server).getAddress();
        assertEquals(ANY_PORT.getAddress(), address.getAddress());
        assertNotEquals(0, address.getPort());
    }

    @Test
    public void aListenerNeedsAnAddressAndAHandler() {
        assertThrows(UcxException.class, () -> server.newListener(new UcpListenerParams().setSockAddr(ANY_PORT)));
        assertThrows(UcxException.class, () -> server.newListener(new UcpListenerParams().setConnectionHandler(callers::add)));
    }

    @Test
    public void aPortIsBusyUntilItsListenerIsClosed() {
        UcpListener first = listen(server);
        UcpListenerParams same = new UcpListenerParams().setSockAddr(first.getAddress()).setConnectionHandler(callers::add);
        assertEquals(UCS_ERR_BUSY, assertThrows(UcxException.class, () -> client.newListener(same)).getStatus());
        first.close();
        assertEquals(same.getSockAddr(), closeLater(client.newListener(same)).getAddress());
    }

    @Test
    public void anAcceptedConnectionCarriesBothWays() throws Exception {
        Connection connection = dial();
        assertCarries(connection.dialled, server);
        assertCarries(connection.accepted, client);
    }

    @Test
    public void bothEndsNameTheSameTwoSockets() throws Exception {
        UcpListener listener = listen(server);
        Connection connection = dial(client, listener, server);
        assertEquals(listener.getAddress(), connection.dialled.getRemoteAddress());
        assertEquals(listener.getAddress(), connection.accepted.getLocalAddress());
        assertEquals(connection.dialled.getLocalAddress(), connection.accepted.getRemoteAddress());
    }

    @Test
    public void whatIsSentBeforeTheAcceptArrivesAfterIt() throws Exception {
        UcpRequest sent = client.newEndpoint(new Losses().watch(to(listen(server)))).sendTaggedNonBlocking(pattern(8, 1), null);
        UcpConnectionRequest caller = nextCaller();
        assertNull(server.tagProbeNonBlocking(0, 0, false));
        server.newEndpoint(new Losses().watch(to(caller)));
        ByteBuffer buffer = zeros(8);
        succeed(sent, server.recvTaggedNonBlocking(buffer, null));
        assertEquals(pattern(8, 1), buffer);
    }

    @Test
    public void aCallerIsAcceptedOnAnotherWorker() throws Exception {
        UcpWorker other = newWorker(context);
        Connection connection = dial(client, listen(server), other);
        assertCarries(connection.dialled, other);
        assertCarries(connection.accepted, client);
        assertNull(server.tagProbeNonBlocking(0, 0, false));
    }

    @Test
    public void theHandlerItselfMayAccept() throws Exception {
        UcpListener listener = closeLater(server.newListener(new UcpListenerParams().setSockAddr(ANY_PORT).setConnectionHandler(
            caller -> server.newEndpoint(new Losses().watch(to(caller))))));
        assertCarries(client.newEndpoint(new Losses().watch(to(listener))), server);
    }

    @Test
    public void aClientIdGoesOnlyWhenAskedFor() throws Exception {
        UcpListener listener = listen(server);
        UcpWorker named = newWorker(context, new UcpWorkerParams().setClientId(0x8123_4567_89ab_cdefL));
        named.newEndpoint(new Losses().watch(to(listener).sendClientId()));
        UcpConnectionRequest known = nextCaller();
        named.newEndpoint(new Losses().watch(to(listener)));
        UcpConnectionRequest unknown = nextCaller();
        assertEquals(0x8123_4567_89ab_cdefL, known.getClientId());
        assertEquals(0, unknown.getClientId());
        known.reject();
        unknown.reject();
    }

    @Test
    public void aRejectedCallerIsToldAndTheNextIsServed() throws Exception {
        UcpListener listener = listen(server);
        Losses losses = new Losses();
        UcpEndpoint endpoint = client.newEndpoint(losses.watch(to(listener)));
        UcpRequest sent = endpoint.sendTaggedNonBlocking(zeros(8), null);
        nextCaller().reject();
        progressUntil(losses::any);
        assertEquals(singletonList(UCS_ERR_REJECTED), losses.statuses);
        assertSame(endpoint, losses.endpoint);
        assertEquals(UCS_ERR_REJECTED, statusOf(sent));
        assertCarries(dial(client, listener, server).dialled, server);
    }

    @Test
    public void dialingAPortWithNoListenerReachesTheErrorHandler() throws Exception {
        // A socket that is bound keeps the port from anyone else.
        Socket holder = closeLater(new Socket());
        holder.bind(ANY_PORT);
        Losses losses = new Losses();
        client.newEndpoint(losses.watch(new UcpEndpointParams().setSocketAddress((InetSocketAddress) holder.getLocalSocketAddress())));
        progressUntil(losses::any);
        assertEquals(singletonList(UCS_ERR_NOT_CONNECTED), losses.statuses);
    }

    @Test
    public void connectionsOutliveTheirListener() throws Exception {
        UcpListener listener = listen(server);
        Connection connection = dial(client, listener, server);
        listener.close();
        assertCarries(connection.dialled, server);
    }
}
