package rucx.safety;

import static java.util.Collections.nCopies;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNotNull;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;
import static org.openucx.jucx.UcxUtils.getAddress;
import static org.openucx.jucx.ucp.UcpConstants.UCP_AM_FLAG_PERSISTENT_DATA;
import static org.openucx.jucx.ucp.UcpConstants.UCP_AM_FLAG_WHOLE_MSG;
import static org.openucx.jucx.ucp.UcpConstants.UCP_AM_SEND_FLAG_EAGER;
import static org.openucx.jucx.ucp.UcpConstants.UCP_AM_SEND_FLAG_RNDV;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_ERR_CANCELED;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_INPROGRESS;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_OK;
import static rucx.support.Bytes.addresses;
import static rucx.support.Bytes.sizes;

import java.io.Closeable;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.function.Consumer;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;
import org.openucx.jucx.UcxException;
import org.openucx.jucx.UcxNativeStruct;
import org.openucx.jucx.ucp.UcpConnectionRequest;
import org.openucx.jucx.ucp.UcpContext;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpEndpointParams;
import org.openucx.jucx.ucp.UcpListener;
import org.openucx.jucx.ucp.UcpMemMapParams;
import org.openucx.jucx.ucp.UcpMemory;
import org.openucx.jucx.ucp.UcpRemoteKey;
import org.openucx.jucx.ucp.UcpRequest;
import org.openucx.jucx.ucp.UcpTagMessage;
import org.openucx.jucx.ucp.UcpWorker;
import org.openucx.jucx.ucp.UcpWorkerParams;
import rucx.support.Inbox;
import rucx.support.Losses;
import rucx.support.WorkerTest;

public class UseAfterCloseTest extends WorkerTest {
    private static void assertAllRefused(ThrowingRunnable... calls) {
        for (int index = 0; index < calls.length; index++) {
            UcxException refusal = assertThrows("call " + index, UcxException.class, calls[index]);
            assertNotNull(refusal.getMessage());
        }
    }

    private void assertUseless(UcpEndpoint endpoint, UcpMemory memory, UcpRemoteKey key) {
        ByteBuffer buffer = zeros(8);
        assertAllRefused(
            () -> endpoint.sendTaggedNonBlocking(buffer, null),
            () -> endpoint.sendTaggedNonBlocking(addresses(buffer), sizes(buffer), 1, null),
            () -> endpoint.sendStreamNonBlocking(buffer, null),
            () -> endpoint.recvStreamNonBlocking(buffer, 0, null),
            () -> endpoint.sendAmNonBlocking(1, 0, 0, getAddress(buffer), 8, 0, null),
            () -> endpoint.putNonBlocking(buffer, memory.getAddress(), key, null),
            () -> endpoint.getNonBlocking(memory.getAddress(), key, buffer, null),
            () -> endpoint.putNonBlockingImplicit(buffer, memory.getAddress(), key),
            () -> endpoint.getNonBlockingImplicit(memory.getAddress(), key, buffer),
            () -> endpoint.unpackRemoteKey(memory.getRemoteKeyBuffer()),
            () -> endpoint.flushNonBlocking(null));
    }

    @Test
    public void aClosedWorkerRefusesEveryCall() {
        UcpRequest pending = client.recvTaggedNonBlocking(zeros(8), null);
        client.close();
        ByteBuffer buffer = zeros(8);
        assertAllRefused(client::progress, client::waitForEvents, client::arm, client::getEventFD, client::getAddress,
            () -> client.recvTaggedNonBlocking(buffer, null),
            () -> client.tagProbeNonBlocking(0, 0, true),
            () -> client.flushNonBlocking(null),
            () -> client.cancelRequest(pending),
            () -> client.setAmRecvHandler(1, new Inbox(UCS_OK)),
            () -> connect(client, server),
            () -> listen(client));
    }

    @Test
    public void closingAWorkerEndsItsRequests() throws Exception {
        UcpEndpoint endpoint = connect(client, server);
        assertCarries(endpoint, server);
        UcpRequest received = client.recvTaggedNonBlocking(zeros(8), null);
        UcpRequest read = endpoint.recvStreamNonBlocking(zeros(8), 0, null);
        UcpRequest sent = endpoint.sendTaggedNonBlocking(zeros(LONG), null);
        client.close();
        assertEquals(nCopies(3, UCS_ERR_CANCELED), Arrays.asList(received.getStatus(), read.getStatus(), sent.getStatus()));
    }

    @Test
    public void aClosedEndpointRefusesEveryCall() throws Exception {
        UcpMemory memory = context.registerMemory(zeros(8));
        List<Consumer<UcpEndpoint>> closes = Arrays.asList(
            UcpEndpoint::close, UcpEndpoint::closeNonBlockingFlush, UcpEndpoint::closeNonBlockingForce, endpoint -> client.close());
        for (Consumer<UcpEndpoint> close : closes) {
            UcpEndpoint endpoint = dial().dialled;
            UcpRemoteKey key = endpoint.unpackRemoteKey(memory.getRemoteKeyBuffer());
            close.accept(endpoint);
            assertUseless(endpoint, memory, key);
        }
    }

    @Test
    public void aClosedContextMakesNothingMore() {
        context.close();
        assertAllRefused(() -> newWorker(context), () -> context.registerMemory(zeros(8)),
            () -> context.memoryMap(new UcpMemMapParams().allocate().setLength(8)));
    }

    @Test
    public void aClosedKeyIsRefusedInEveryForm() {
        UcpEndpoint endpoint = connect(client, server);
        UcpMemory memory = context.registerMemory(zeros(8));
        UcpRemoteKey key = endpoint.unpackRemoteKey(memory.getRemoteKeyBuffer());
        key.close();
        long local = getAddress(zeros(8));
        assertAllRefused(
            () -> endpoint.putNonBlocking(local, 8, memory.getAddress(), key, null),
            () -> endpoint.getNonBlocking(memory.getAddress(), key, local, 8, null),
            () -> endpoint.putNonBlockingImplicit(local, 8, memory.getAddress(), key),
            () -> endpoint.getNonBlockingImplicit(memory.getAddress(), key, local, 8));
    }

    @Test
    public void deregisteredMemoryIsNotReachedByItsOldKey() throws Exception {
        UcpEndpoint endpoint = connect(client, server);
        ByteBuffer target = zeros(8);
        UcpMemory memory = context.registerMemory(target);
        UcpRemoteKey key = endpoint.unpackRemoteKey(memory.getRemoteKeyBuffer());
        succeed(endpoint.putNonBlocking(pattern(8, 1), memory.getAddress(), key, null), endpoint.flushNonBlocking(null));
        memory.deregister();
        assertAllRefused(memory::getRemoteKeyBuffer);
        outcomeOf(() -> endpoint.putNonBlocking(pattern(8, 2), memory.getAddress(), key, null));
        assertTrue(outcomeOf(() -> endpoint.getNonBlocking(memory.getAddress(), key, zeros(8), null)) < 0);
        assertEquals(pattern(8, 1), target);
    }

    @Test
    public void everythingMayBeClosedTwiceAndInAnyOrder() throws Exception {
        Random random = new Random(1);
        for (int round = 0; round < 20; round++) {
            UcpContext parent = new UcpContext(allFeatures());
            UcpWorker worker = parent.newWorker(new UcpWorkerParams());
            UcpEndpoint endpoint = connect(worker, worker);
            UcpMemory memory = parent.memoryMap(new UcpMemMapParams().allocate().setLength(4096));
            UcpRemoteKey key = endpoint.unpackRemoteKey(memory.getRemoteKeyBuffer());
            List<Closeable> all = new ArrayList<>(Arrays.asList(parent, worker, endpoint, memory, key, listen(worker)));
            all.addAll(new ArrayList<>(all));
            Collections.shuffle(all, random);
            for (Closeable each : all) {
                each.close();
                assertNull(((UcxNativeStruct) each).getNativeId());
            }
        }
    }

    @Test
    public void aClosedWorkerDoesNotBecomeTheNextOne() {
        client.close();
        List<UcpWorker> later = Arrays.asList(newWorker(context), newWorker(context));
        assertFalse(later.contains(client));
        assertAllRefused(client::progress);
    }

    @Test
    public void aCallerIsAnsweredOnce() throws Exception {
        UcpListener listener = listen(server);
        client.newEndpoint(new Losses().watch(to(listener)));
        UcpConnectionRequest rejected = nextCaller();
        UcpEndpointParams tooLate = to(rejected);
        rejected.reject();
        UcpEndpoint dialled = client.newEndpoint(new Losses().watch(to(listener)));
        UcpConnectionRequest accepted = nextCaller();
        UcpEndpointParams twice = new Losses().watch(to(accepted));
        server.newEndpoint(twice);
        assertAllRefused(() -> server.newEndpoint(tooLate), rejected::reject, () -> server.newEndpoint(twice), accepted::reject);
        assertCarries(dialled, server);
    }

    @Test
    public void aProbedMessageIsReceivedOnceAndOnlyIfRemoved() throws Exception {
        succeed(connect(client, server).sendTaggedNonBlocking(zeros(8), null));
        progressUntil(() -> server.tagProbeNonBlocking(0, 0, false) != null);
        UcpTagMessage left = server.tagProbeNonBlocking(0, 0, false);
        assertAllRefused(() -> server.recvTaggedMessageNonBlocking(zeros(8), left, null));
        UcpTagMessage removed = server.tagProbeNonBlocking(0, 0, true);
        succeed(server.recvTaggedMessageNonBlocking(zeros(8), removed, null));
        assertAllRefused(() -> server.recvTaggedMessageNonBlocking(zeros(8), removed, null));
    }

    @Test
    public void activeDataIsNotFetchedOnceItIsGone() throws Exception {
        UcpEndpoint endpoint = connect(client, server);
        long into = getAddress(zeros(64));
        for (long flags : new long[] {UCP_AM_SEND_FLAG_EAGER, UCP_AM_SEND_FLAG_RNDV}) {
            for (int answer : new int[] {UCS_OK, UCS_INPROGRESS}) {
                Inbox inbox = new Inbox(answer);
                server.setAmRecvHandler(1, inbox, UCP_AM_FLAG_WHOLE_MSG | UCP_AM_FLAG_PERSISTENT_DATA);
                endpoint.sendAmNonBlocking(1, 0, 0, getAddress(zeros(64)), 64, flags, null);
                progressUntil(inbox::any);
                if (answer == UCS_INPROGRESS) {
                    succeed(inbox.first().data.receive(into, null));
                }
                assertAllRefused(() -> inbox.first().data.receive(into, null));
            }
        }
    }
}
