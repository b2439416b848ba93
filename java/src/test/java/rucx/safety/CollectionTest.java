package rucx.safety;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotNull;
import static org.junit.Assert.assertTrue;
import static org.openucx.jucx.ucp.UcpConstants.UCP_STREAM_RECV_FLAG_WAITALL;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_ERR_CANCELED;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_ERR_REJECTED;
import static rucx.support.Bytes.joined;
import static rucx.support.Bytes.part;

import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import org.junit.Test;
import org.openucx.jucx.UcxCallback;
import org.openucx.jucx.ucp.UcpConnectionRequest;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpEndpointParams;
import org.openucx.jucx.ucp.UcpListenerParams;
import org.openucx.jucx.ucp.UcpMemory;
import org.openucx.jucx.ucp.UcpRemoteKey;
import org.openucx.jucx.ucp.UcpRequest;
import rucx.support.Bytes;
import rucx.support.Connection;
import rucx.support.WorkerTest;

/** A collected direct buffer is freed, so the library must hold each one that is in use, and no other. */
public class CollectionTest extends WorkerTest {
    private final List<Reference<ByteBuffer>> watched = new ArrayList<>();

    private ByteBuffer watched(int size, long seed) {
        ByteBuffer buffer = joined(Bytes.pattern(size, seed));
        watched.add(new WeakReference<>(buffer));
        return buffer;
    }

    private static void collect(Reference<?> reference) throws Exception {
        waitUntil(() -> {
            System.gc();
            return reference.get() == null;
        });
    }

    private void assertAllHeld() throws Exception {
        collect(new WeakReference<>(new Object()));
        for (int index = 0; index < watched.size(); index++) {
            assertNotNull("buffer " + index + " was collected while in use", watched.get(index).get());
        }
    }

    private void awaitAllReleased() throws Exception {
        for (Reference<ByteBuffer> buffer : watched) {
            collect(buffer);
        }
    }

    @Test
    public void aDroppedSendKeepsItsBufferUntilItEnds() throws Exception {
        Connection connection = dial();
        connection.dialled.sendTaggedNonBlocking(watched(LONG, 1), null);
        connection.dialled.sendStreamNonBlocking(watched(LONG, 2), null);
        assertAllHeld();
        ByteBuffer message = zeros(LONG);
        ByteBuffer stream = zeros(LONG);
        succeed(server.recvTaggedNonBlocking(message, null), connection.dialled.flushNonBlocking(null),
            connection.accepted.recvStreamNonBlocking(stream, UCP_STREAM_RECV_FLAG_WAITALL, null));
        assertEquals(pattern(LONG, 1), message);
        assertEquals(pattern(LONG, 2), stream);
        awaitAllReleased();
    }

    @Test
    public void aDroppedReceiveKeepsItsBufferAndItsCallback() throws Exception {
        Connection connection = dial();
        AtomicLong bytes = new AtomicLong();
        Supplier<UcxCallback> counter = () -> new UcxCallback() {
            @Override
            public void onSuccess(UcpRequest request) {
                bytes.addAndGet(request.getRecvSize());
            }
        };
        server.recvTaggedNonBlocking(watched(LONG, 1), counter.get());
        connection.accepted.recvStreamNonBlocking(watched(LONG, 2), UCP_STREAM_RECV_FLAG_WAITALL, counter.get());
        assertAllHeld();
        succeed(connection.dialled.sendTaggedNonBlocking(zeros(LONG), null), connection.dialled.sendStreamNonBlocking(zeros(LONG), null));
        progressUntil(() -> bytes.get() == 2L * LONG);
        awaitAllReleased();
    }

    @Test
    public void accessesWithNoRequestKeepTheirBuffers() throws Exception {
        UcpEndpoint endpoint = connect(client, server);
        ByteBuffer target = zeros(2 * LONG);
        UcpMemory memory = closeLater(context.registerMemory(target));
        UcpRemoteKey key = endpoint.unpackRemoteKey(memory.getRemoteKeyBuffer());
        endpoint.getNonBlockingImplicit(memory.getAddress() + LONG, key, watched(LONG, 2));
        endpoint.putNonBlockingImplicit(watched(LONG, 1), memory.getAddress(), key);
        assertAllHeld();
        succeed(endpoint.flushNonBlocking(null));
        assertEquals(pattern(LONG, 1), part(target, 0, LONG));
        awaitAllReleased();
    }

    @Test
    public void registeredMemoryThatIsDroppedStaysUntilItsContextCloses() throws Exception {
        UcpEndpoint endpoint = connect(client, server);
        UcpMemory memory = context.registerMemory(watched(LONG, 1));
        long address = memory.getAddress();
        UcpRemoteKey key = endpoint.unpackRemoteKey(memory.getRemoteKeyBuffer());
        memory = null;
        assertAllHeld();
        ByteBuffer buffer = zeros(LONG);
        succeed(endpoint.getNonBlocking(address, key, buffer, null));
        assertEquals(pattern(LONG, 1), buffer);
        closeTheRest();
        awaitAllReleased();
    }

    @Test
    public void cancellingDeregisteringAndClosingReleaseBuffers() throws Exception {
        UcpRequest cancelled = server.recvTaggedNonBlocking(watched(8, 1), null);
        UcpMemory memory = context.registerMemory(watched(8, 1));
        UcpRequest abandoned = client.recvTaggedNonBlocking(watched(8, 1), null);
        assertAllHeld();
        server.cancelRequest(cancelled);
        assertEquals(UCS_ERR_CANCELED, statusOf(cancelled));
        memory.deregister();
        client.close();
        awaitAllReleased();
        assertTrue(cancelled.isCompleted() && abandoned.isCompleted() && memory.getNativeId() == null);
    }

    @Test
    public void handlersOfDroppedListenersAndEndpointsStillRun() throws Exception {
        InetSocketAddress address = server.newListener(new UcpListenerParams().setSockAddr(ANY_PORT)
            .setConnectionHandler(UcpConnectionRequest::reject)).getAddress();
        AtomicInteger reported = new AtomicInteger();
        client.newEndpoint(new UcpEndpointParams().setSocketAddress(address).setErrorHandler((lost, status, text) -> reported.set(status)));
        collect(new WeakReference<>(new Object()));
        progressUntil(() -> reported.get() != 0);
        assertEquals(UCS_ERR_REJECTED, reported.get());
    }

    @Test
    public void aClosedEndpointIsNotHeld() throws Exception {
        Connection connection = dial();
        List<Reference<UcpEndpoint>> ends = Arrays.asList(
            new WeakReference<>(connection.dialled), new WeakReference<>(connection.accepted));
        succeed(connection.dialled.closeNonBlockingFlush(), connection.accepted.closeNonBlockingForce());
        connection = null;
        collect(ends.get(0));
        collect(ends.get(1));
        assertCarries(dial().dialled, server);
    }
}
