package rucx.safety;

import static java.util.Collections.singletonList;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNull;
import static org.openucx.jucx.UcxUtils.getAddress;
import static org.openucx.jucx.ucp.UcpConstants.UCP_AM_SEND_FLAG_REPLY;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_ERR_CANCELED;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_OK;
import static rucx.support.Bytes.copyAt;
import static rucx.support.Bytes.joined;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;
import org.openucx.jucx.UcxCallback;
import org.openucx.jucx.ucp.UcpContext;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpListener;
import org.openucx.jucx.ucp.UcpListenerParams;
import org.openucx.jucx.ucp.UcpRequest;
import org.openucx.jucx.ucp.UcpWorker;
import rucx.support.Connection;
import rucx.support.Losses;
import rucx.support.WorkerTest;

/** Callbacks that call back into the library, even to close what is running them. */
public class ReentryTest extends WorkerTest {
    private static UcxCallback onSuccess(ThrowingRunnable action) {
        return new UcxCallback() {
            @Override
            public void onSuccess(UcpRequest request) {
                try {
                    action.run();
                } catch (Throwable failure) {
                    throw new AssertionError(failure);
                }
            }
        };
    }

    @Test
    public void aCallbackClosesItsWorkerAndContext() throws Exception {
        UcpContext parent = new UcpContext(allFeatures());
        UcpWorker worker = newWorker(parent);
        worker.recvTaggedNonBlocking(zeros(8), 1, EXACT, onSuccess(() -> {
            worker.close();
            parent.close();
        }));
        UcpRequest other = worker.recvTaggedNonBlocking(zeros(8), 2, EXACT, null);
        connect(client, worker).sendTaggedNonBlocking(zeros(8), 1, null);
        assertEquals(UCS_ERR_CANCELED, statusOf(other));
        assertNull(parent.getNativeId());
    }

    @Test
    public void aCallbackWaitsForAnotherRequest() throws Exception {
        UcpEndpoint toItself = connect(server, server);
        ByteBuffer buffer = zeros(LONG);
        UcpRequest outer = server.recvTaggedNonBlocking(zeros(8), 1, EXACT, onSuccess(() -> {
            toItself.sendTaggedNonBlocking(pattern(LONG, 1), 2, null);
            server.progressRequest(server.recvTaggedNonBlocking(buffer, 2, EXACT, null));
        }));
        succeed(connect(client, server).sendTaggedNonBlocking(zeros(8), 1, null), outer);
        assertEquals(pattern(LONG, 1), buffer);
    }

    @Test
    public void aHandlerRemovesItselfAndClosesItsReplyEndpoint() throws Exception {
        Connection connection = dial();
        List<ByteBuffer> seen = new ArrayList<>();
        server.setAmRecvHandler(1, (header, size, data, reply) -> {
            server.removeAmRecvHandler(1);
            reply.closeNonBlockingForce();
            seen.add(joined(copyAt(header, size), copyAt(data.getDataAddress(), data.getLength())));
            return UCS_OK;
        });
        ByteBuffer bytes = pattern(100, 1);
        for (int index = 0; index < 3; index++) {
            connection.dialled.sendAmNonBlocking(1, getAddress(bytes), 10, getAddress(bytes) + 10, 90, UCP_AM_SEND_FLAG_REPLY, null);
        }
        progressUntil(connection.dialledLosses::any);
        assertEquals(singletonList(bytes), seen);
    }

    @Test
    public void aConnectionHandlerClosesItsListener() throws Exception {
        AtomicReference<UcpListener> listener = new AtomicReference<>();
        listener.set(server.newListener(new UcpListenerParams().setSockAddr(ANY_PORT).setConnectionHandler(caller -> {
            server.newEndpoint(new Losses().watch(to(caller)));
            listener.get().close();
        })));
        assertCarries(client.newEndpoint(new Losses().watch(to(listener.get()))), server);
        assertNull(listener.get().getNativeId());
    }

    @Test
    public void anErrorHandlerClosesItsEndpointAndDialsAgain() throws Exception {
        UcpListener listener = listen(server);
        AtomicReference<UcpEndpoint> second = new AtomicReference<>();
        client.newEndpoint(to(listener).setErrorHandler((lost, status, text) -> {
            lost.close();
            second.set(client.newEndpoint(new Losses().watch(to(listener))));
        }));
        nextCaller().reject();
        server.newEndpoint(new Losses().watch(to(nextCaller())));
        assertCarries(second.get(), server);
    }

    @Test
    public void aLongChainOfRequestsThatEndAtOnceDoesNotOverflowTheStack() throws Exception {
        UcpEndpoint toItself = connect(client, client);
        ByteBuffer buffer = zeros(0);
        AtomicInteger left = new AtomicInteger(20_000);
        assertCarries(toItself, client);
        toItself.sendTaggedNonBlocking(buffer, 1, new UcxCallback() {
            @Override
            public void onSuccess(UcpRequest request) {
                if (left.decrementAndGet() > 0) {
                    toItself.sendTaggedNonBlocking(buffer, 1, this);
                }
            }
        });
        progressUntil(() -> left.get() == 0);
        assertCarries(toItself, client);
    }
}
