package rucx.compatible;

import static java.util.Collections.emptyList;
import static java.util.Collections.singletonList;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_ERR_CANCELED;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_ERR_CONNECTION_RESET;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_INPROGRESS;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_OK;
import static rucx.support.Bytes.joined;
import static rucx.support.Bytes.part;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.junit.Test;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpListener;
import org.openucx.jucx.ucp.UcpMemory;
import org.openucx.jucx.ucp.UcpRequest;
import org.openucx.jucx.ucp.UcpTagMessage;
import rucx.support.Background;
import rucx.support.Connection;
import rucx.support.Endings;
import rucx.support.WorkerTest;

public class CloseTest extends WorkerTest {
    @Test
    public void aFlushingCloseDeliversWhatWasSent() throws Exception {
        Connection connection = dial();
        ByteBuffer data = pattern(100 * 1000, 1);
        ByteBuffer buffer = zeros(100 * 1000);
        List<UcpRequest> requests = new ArrayList<>();
        for (int at = 0; at < data.capacity(); at += 1000) {
            requests.add(server.recvTaggedNonBlocking(part(buffer, at, 1000), null));
            requests.add(connection.dialled.sendTaggedNonBlocking(part(data, at, 1000), null));
        }
        requests.add(connection.dialled.closeNonBlockingFlush());
        succeed(requests.toArray(new UcpRequest[0]));
        assertEquals(data, buffer);
    }

    @Test
    public void aMessageOutlivesItsSendersClose() throws Exception {
        Connection connection = dial();
        succeed(connection.dialled.sendTaggedNonBlocking(pattern(8, 1), null), connection.dialled.closeNonBlockingFlush());
        progressUntil(connection.acceptedLosses::any);
        ByteBuffer buffer = zeros(8);
        succeed(server.recvTaggedNonBlocking(buffer, null));
        assertEquals(pattern(8, 1), buffer);
    }

    @Test
    public void messagesOutliveTheCloseOfTheEndpointThatTheyCameBy() throws Exception {
        Connection connection = dial();
        succeed(connection.dialled.sendTaggedNonBlocking(pattern(8, 1), 1, null));
        succeed(connection.dialled.sendTaggedNonBlocking(pattern(8, 2), 2, null));
        assertCarries(connection.dialled, server);
        UcpTagMessage removed = server.tagProbeNonBlocking(2, EXACT, true);
        succeed(connection.accepted.closeNonBlockingFlush());
        ByteBuffer[] buffers = {zeros(8), zeros(8)};
        succeed(server.recvTaggedNonBlocking(buffers[0], 1, EXACT, null), server.recvTaggedMessageNonBlocking(buffers[1], removed, null));
        assertEquals(joined(pattern(8, 1), pattern(8, 2)), joined(buffers));
    }

    @Test
    public void aFlushingCloseCompletesPuts() throws Exception {
        UcpEndpoint endpoint = connect(client, server);
        ByteBuffer data = pattern(LONG, 1);
        ByteBuffer target = zeros(LONG);
        UcpMemory memory = closeLater(context.registerMemory(target));
        endpoint.putNonBlockingImplicit(data, memory.getAddress(), closeLater(endpoint.unpackRemoteKey(memory.getRemoteKeyBuffer())));
        succeed(endpoint.closeNonBlockingFlush());
        assertEquals(data, target);
    }

    @Test
    public void aForcedCloseCancelsWhatIsUnderWay() throws Exception {
        Connection connection = dial();
        Endings endings = new Endings();
        UcpRequest sent = connection.dialled.sendTaggedNonBlocking(zeros(LONG), endings);
        UcpRequest read = connection.dialled.recvStreamNonBlocking(zeros(8), 0, null);
        succeed(connection.dialled.closeNonBlockingForce());
        assertEquals(UCS_ERR_CANCELED, statusOf(sent));
        assertEquals(singletonList(UCS_ERR_CANCELED), endings.statuses);
        assertEquals(UCS_ERR_CANCELED, statusOf(read));
    }

    @Test
    public void eitherCloseIsAResetForThePeerAlone() throws Exception {
        for (boolean isForced : new boolean[] {false, true}) {
            Connection connection = dial();
            succeed(isForced ? connection.dialled.closeNonBlockingForce() : connection.dialled.closeNonBlockingFlush());
            progressUntil(connection.acceptedLosses::any);
            succeed(connection.accepted.closeNonBlockingForce());
            assertEquals(singletonList(UCS_ERR_CONNECTION_RESET), connection.acceptedLosses.statuses);
            assertEquals(emptyList(), connection.dialledLosses.statuses);
        }
    }

    @Test
    public void bothEndsMayCloseAtOnce() throws Exception {
        Connection connection = dial();
        UcpRequest first = connection.dialled.closeNonBlockingFlush();
        UcpRequest second = connection.accepted.closeNonBlockingFlush();
        assertEquals(UCS_OK, statusOf(first));
        assertEquals(UCS_OK, statusOf(second));
    }

    @Test
    public void closingOneConnectionLeavesAnotherAndThePostedReceives() throws Exception {
        Connection closed = dial();
        Connection kept = dial();
        UcpRequest received = server.recvTaggedNonBlocking(zeros(8), null);
        succeed(closed.dialled.closeNonBlockingFlush());
        progressUntil(closed.acceptedLosses::any);
        succeed(kept.dialled.sendTaggedNonBlocking(zeros(8), null), received);
        assertFalse(kept.acceptedLosses.any());
    }

    @Test
    public void closingOneEndpointToAnAddressLeavesTheOthers() throws Exception {
        UcpEndpoint closed = connect(client, server);
        UcpEndpoint kept = connect(client, server);
        assertCarries(closed, server);
        succeed(closed.closeNonBlockingFlush());
        assertCarries(kept, server);
    }

    @Test
    public void thePeersOwnEndpointByAddressOutlivesAFlushingClose() throws Exception {
        UcpEndpoint closed = connect(client, server);
        UcpEndpoint back = connect(server, client);
        assertCarries(closed, server);
        assertCarries(back, client);
        succeed(closed.closeNonBlockingFlush());
        assertCarries(back, client);
    }

    @Test
    public void anAddressIsConnectedAgainAfterAClose() throws Exception {
        for (int round = 0; round < 20; round++) {
            UcpEndpoint endpoint = connect(client, server);
            assertCarries(endpoint, server);
            succeed(endpoint.closeNonBlockingFlush());
        }
    }

    @Test
    public void aCloseThatAnotherThreadCompletesShowsItsStatus() throws Exception {
        List<Connection> connections = new ArrayList<>();
        UcpListener listener = listen(server);
        for (int index = 0; index < 20; index++) {
            connections.add(dial(client, listener, server));
        }
        closeLater(Background.polling(client));
        closeLater(Background.polling(server));
        for (int index = 0; index < connections.size(); index++) {
            UcpEndpoint endpoint = connections.get(index).dialled;
            endpoint.sendTaggedNonBlocking(zeros(1000), null);
            UcpRequest close = index % 2 == 0 ? endpoint.closeNonBlockingFlush() : endpoint.closeNonBlockingForce();
            waitUntil(() -> close.getStatus() != UCS_INPROGRESS);
            assertEquals(UCS_OK, close.getStatus());
            assertTrue(close.isCompleted());
        }
    }
}
