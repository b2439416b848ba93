package rucx.safety;

import static java.util.Collections.singletonList;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertSame;
import static org.junit.Assert.assertThrows;
import static org.openucx.jucx.UcxUtils.getAddress;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_ERR_CANCELED;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_OK;

import java.util.ArrayList;
import java.util.List;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;
import org.openucx.jucx.UcxCallback;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpListener;
import org.openucx.jucx.ucp.UcpListenerParams;
import org.openucx.jucx.ucp.UcpRequest;
import rucx.support.Endings;
import rucx.support.Losses;
import rucx.support.WorkerTest;

/** What a callback throws comes out of the call that ran it, and the worker goes on. */
public class ThrowingCallbackTest extends WorkerTest {
    private final RuntimeException thrown = new IllegalStateException("from a callback");
    private final UcxCallback throwing = new UcxCallback() {
        @Override
        public void onSuccess(UcpRequest request) {
            throw thrown;
        }

        @Override
        public void onError(int status, String text) {
            throw thrown;
        }
    };

    private void assertComesOut(ThrowingRunnable cause) throws Exception {
        assertSame(thrown, assertThrows(RuntimeException.class, () -> {
            cause.run();
            progressUntil(() -> false);
        }));
        assertCarries(connect(client, server), server);
    }

    @Test
    public void fromARequestThatEndsLater() throws Exception {
        UcpRequest received = server.recvTaggedNonBlocking(zeros(8), 1, EXACT, throwing);
        assertComesOut(() -> connect(client, server).sendTaggedNonBlocking(zeros(8), 1, null));
        assertEquals(UCS_OK, received.getStatus());
    }

    @Test
    public void fromARequestThatEndsAtOnce() throws Exception {
        UcpEndpoint endpoint = connect(client, server);
        assertCarries(endpoint, server);
        assertComesOut(() -> endpoint.sendTaggedNonBlocking(zeros(8), 1, throwing));
    }

    @Test
    public void fromACancelledRequest() throws Exception {
        UcpRequest received = server.recvTaggedNonBlocking(zeros(8), 1, EXACT, throwing);
        assertComesOut(() -> server.cancelRequest(received));
        assertEquals(UCS_ERR_CANCELED, received.getStatus());
    }

    @Test
    public void fromAnActiveMessagesHandlerWhoseSenderIsNotLeftWaiting() throws Exception {
        server.setAmRecvHandler(1, (header, size, data, reply) -> {
            throw thrown;
        });
        UcpRequest sent = connect(client, server).sendAmNonBlocking(1, 0, 0, getAddress(zeros(LONG)), LONG, 0, null);
        assertComesOut(() -> { });
        progressUntil(sent::isCompleted);
    }

    @Test
    public void fromAConnectionHandler() throws Exception {
        UcpListener listener = server.newListener(new UcpListenerParams().setSockAddr(ANY_PORT).setConnectionHandler(caller -> {
            throw thrown;
        }));
        assertComesOut(() -> client.newEndpoint(new Losses().watch(to(listener))));
    }

    @Test
    public void fromAnErrorHandler() throws Exception {
        client.newEndpoint(to(listen(server)).setErrorHandler((lost, status, text) -> {
            throw thrown;
        }));
        assertComesOut(() -> nextCaller().reject());
    }

    @Test
    public void noCallbackIsLostBehindOneThatThrows() throws Exception {
        UcpEndpoint endpoint = connect(client, server);
        List<Endings> others = new ArrayList<>();
        for (int index = 0; index < 20; index++) {
            server.recvTaggedNonBlocking(zeros(8), throwing);
            others.add(new Endings());
            server.recvTaggedNonBlocking(zeros(8), others.get(index));
            endpoint.sendTaggedNonBlocking(zeros(8), null);
            endpoint.sendTaggedNonBlocking(zeros(8), null);
        }
        while (!others.get(19).any()) {
            try {
                progressUntil(others.get(19)::any);
            } catch (IllegalStateException failure) {
                assertSame(thrown, failure);
            }
        }
        others.forEach(endings -> assertEquals(singletonList(UCS_OK), endings.statuses));
    }

    @Test
    public void aWorkersCloseRunsNoCallbackThatCouldThrow() {
        UcpRequest received = client.recvTaggedNonBlocking(zeros(8), throwing);
        client.close();
        assertEquals(UCS_ERR_CANCELED, received.getStatus());
    }
}
