package rucx.compatible;

import static java.util.Collections.singletonList;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertSame;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_ERR_CONNECTION_RESET;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_ERR_ENDPOINT_TIMEOUT;

import java.io.IOException;
import java.util.Arrays;
import org.junit.Test;
import org.openucx.jucx.UcxException;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpRequest;
import rucx.support.Child;
import rucx.support.EchoServer;
import rucx.support.Endings;
import rucx.support.Losses;
import rucx.support.WorkerTest;

public class LostPeerTest extends WorkerTest {
    private static boolean isLoss(int status) {
        return status == UCS_ERR_CONNECTION_RESET || status == UCS_ERR_ENDPOINT_TIMEOUT;
    }

    @Test
    public void aKilledPeerFailsItsEndpointsAndNothingElse() throws Exception {
        Child peer = closeLater(new Child(Child.java(EchoServer.class)));
        Losses ofDialled = new Losses();
        UcpEndpoint dialled = client.newEndpoint(ofDialled.watch(peer.bySocket()));
        Losses ofAddressed = new Losses();
        UcpEndpoint addressed = server.newEndpoint(ofAddressed.watch(peer.byAddress()));
        succeed(addressed.sendTaggedNonBlocking(zeros(8), EchoServer.ECHO, null), client.recvTaggedNonBlocking(zeros(8), null));

        Endings ofSend = new Endings();
        UcpRequest unmatched = dialled.sendTaggedNonBlocking(zeros(LONG), EchoServer.ECHO + 1, ofSend);
        UcpRequest read = dialled.recvStreamNonBlocking(zeros(8), 0, null);
        UcpRequest fromAnyone = client.recvTaggedNonBlocking(zeros(8), null);
        peer.kill();

        progressUntil(() -> ofDialled.any() && ofAddressed.any());
        assertTrue(isLoss(statusOf(unmatched)));
        assertEquals(singletonList(unmatched.getStatus()), ofSend.statuses);
        assertTrue(isLoss(statusOf(read)));
        assertTrue(isLoss(outcomeOf(() -> dialled.sendTaggedNonBlocking(zeros(8), null))));
        succeed(dialled.closeNonBlockingForce(), addressed.closeNonBlockingForce());
        succeed(connect(server, client).sendTaggedNonBlocking(zeros(8), null), fromAnyone);
        for (Losses losses : Arrays.asList(ofDialled, ofAddressed)) {
            assertEquals(1, losses.statuses.size());
            assertTrue(losses.message, isLoss(losses.statuses.get(0)));
        }
        assertSame(dialled, ofDialled.endpoint);
    }

    @Test
    public void withNoHandlerALossIsThrownFromProgress() throws Exception {
        UcpEndpoint unwatched = client.newEndpoint(to(listen(server)).setPeerErrorHandlingMode());
        nextCaller().reject();
        assertThrows(UcxException.class, () -> progressUntil(() -> false));
        succeed(unwatched.closeNonBlockingForce());
    }

    @Test
    public void aHandlersCheckedExceptionIsThrownFromProgress() throws Exception {
        IOException checked = new IOException();
        UcpEndpoint endpoint = client.newEndpoint(to(listen(server)).setPeerErrorHandlingMode().setErrorHandler((lost, status, text) -> {
            throw checked;
        }));
        nextCaller().reject();
        assertSame(checked, assertThrows(IOException.class, () -> progressUntil(() -> false)));
        succeed(endpoint.closeNonBlockingForce());
    }
}
