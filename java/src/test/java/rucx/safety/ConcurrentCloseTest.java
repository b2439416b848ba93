package rucx.safety;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_OK;

import java.io.Closeable;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.FutureTask;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;
import org.openucx.jucx.UcxException;
import org.openucx.jucx.UcxNativeStruct;
import org.openucx.jucx.ucp.UcpConnectionRequest;
import org.openucx.jucx.ucp.UcpContext;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpListener;
import org.openucx.jucx.ucp.UcpListenerParams;
import org.openucx.jucx.ucp.UcpMemMapParams;
import org.openucx.jucx.ucp.UcpMemory;
import org.openucx.jucx.ucp.UcpRemoteKey;
import org.openucx.jucx.ucp.UcpRequest;
import org.openucx.jucx.ucp.UcpWorker;
import org.openucx.jucx.ucp.UcpWorkerParams;
import rucx.support.Background;
import rucx.support.Inbox;
import rucx.support.Losses;
import rucx.support.WorkerTest;

/** Each test closes something while other threads use it. Their calls must work or throw {@code UcxException}. */
public class ConcurrentCloseTest extends WorkerTest {
    private static final int ROUNDS = 10;

    /** Repeats each call on a thread of its own, closes their object, and expects all to be refused from then on. */
    private void closeDuring(Closeable closed, ThrowingRunnable... calls) throws Exception {
        List<Background> threads = new ArrayList<>();
        for (ThrowingRunnable call : calls) {
            threads.add(closeLater(Background.repeating(call)));
        }
        for (Background thread : threads) {
            assertTrue("a call failed before the close", thread.awaitSteps(3).thread.isAlive());
        }
        closed.close();
        for (Background thread : threads) {
            assertEquals(UcxException.class, thread.awaitFailure().getClass());
        }
    }

    @Test
    public void aWorkerIsClosedDuringItsCalls() throws Exception {
        closeLater(Background.polling(server));
        ByteBuffer buffer = zeros(1000);
        for (int round = 0; round < ROUNDS; round++) {
            UcpWorker worker = newWorker(context, new UcpWorkerParams());
            UcpEndpoint endpoint = connect(worker, server);
            closeDuring(worker, worker::progress, worker::getAddress,
                () -> worker.progressRequest(endpoint.sendTaggedNonBlocking(buffer, null)),
                () -> worker.cancelRequest(worker.recvTaggedNonBlocking(buffer, null)),
                () -> worker.tagProbeNonBlocking(0, 0, true),
                () -> worker.setAmRecvHandler(1, new Inbox(UCS_OK)));
        }
    }

    @Test
    public void closingAWorkerReleasesTheThreadsThatWaitOnIt() throws Exception {
        Background waiter = closeLater(Background.repeating(client::waitForEvents));
        Background receiver = closeLater(Background.repeating(() -> client.progressRequest(client.recvTaggedNonBlocking(zeros(8), null))));
        waitUntil(() -> waiter.isIn("waitForEvents") && receiver.isIn("progressRequest"));
        client.close();
        assertEquals(UcxException.class, waiter.awaitFailure().getClass());
        assertEquals(UcxException.class, receiver.awaitFailure().getClass());
    }

    @Test
    public void anEndpointIsClosedDuringItsCallsAndEveryRequestEnds() throws Exception {
        UcpListener listener = listen(server);
        ByteBuffer buffer = zeros(1000);
        for (int round = 0; round < ROUNDS; round++) {
            UcpEndpoint endpoint = dial(client, listener, server).dialled;
            Queue<UcpRequest> requests = new ConcurrentLinkedQueue<>();
            try (Background progress = Background.polling(client)) {
                progress.awaitSteps(1);
                closeDuring(round % 2 == 0 ? endpoint : () -> requests.add(endpoint.closeNonBlockingForce()),
                    () -> requests.add(endpoint.sendTaggedNonBlocking(buffer, null)),
                    () -> requests.add(endpoint.sendStreamNonBlocking(buffer, null)),
                    () -> requests.add(endpoint.recvStreamNonBlocking(buffer, 0, null)),
                    () -> requests.add(endpoint.flushNonBlocking(null)));
            }
            progressUntil(() -> requests.stream().allMatch(UcpRequest::isCompleted));
        }
    }

    @Test
    public void allocatedMemoryIsFreedDuringAPeersAccesses() throws Exception {
        closeLater(Background.polling(server));
        ByteBuffer buffer = zeros(1 << 20);
        for (int round = 0; round < ROUNDS; round++) {
            UcpMemory memory = context.memoryMap(new UcpMemMapParams().allocate().setLength(1 << 20));
            UcpEndpoint endpoint = connect(client, server);
            UcpRemoteKey key = endpoint.unpackRemoteKey(memory.getRemoteKeyBuffer());
            closeDuring(memory, memory::getRemoteKeyBuffer, () -> {
                endpoint.putNonBlocking(buffer, memory.getAddress(), key, null);
                UcpRequest get = endpoint.getNonBlocking(memory.getAddress(), key, buffer, null);
                if (statusOf(get) != UCS_OK) {
                    throw new UcxException("the get failed", get.getStatus());
                }
            });
        }
    }

    @Test
    public void aKeyIsClosedDuringItsAccesses() throws Exception {
        UcpMemory memory = context.registerMemory(zeros(10_000));
        UcpEndpoint endpoint = connect(client, server);
        ByteBuffer buffer = zeros(10_000);
        for (int round = 0; round < ROUNDS; round++) {
            UcpRemoteKey key = endpoint.unpackRemoteKey(memory.getRemoteKeyBuffer());
            closeDuring(key,
                () -> succeed(endpoint.putNonBlocking(buffer, memory.getAddress(), key, null)),
                () -> succeed(endpoint.getNonBlocking(memory.getAddress(), key, buffer, null)));
        }
    }

    @Test
    public void aContextIsClosedDuringItsCalls() throws Exception {
        ByteBuffer buffer = zeros(8);
        for (int round = 0; round < ROUNDS; round++) {
            UcpContext closed = new UcpContext(allFeatures());
            closeDuring(closed,
                () -> closed.newWorker(new UcpWorkerParams()).close(),
                () -> closed.registerMemory(buffer).close(),
                () -> closed.memoryMap(new UcpMemMapParams().allocate().setLength(8)).close());
        }
    }

    @Test
    public void aListenerIsClosedWhileCallersArriveAndAllAreAnswered() throws Exception {
        closeLater(Background.polling(server));
        closeLater(Background.polling(client));
        for (int round = 0; round < ROUNDS; round++) {
            Losses losses = new Losses();
            UcpListener listener = server.newListener(new UcpListenerParams().setSockAddr(ANY_PORT)
                .setConnectionHandler(UcpConnectionRequest::reject));
            for (int caller = 0; caller < 10; caller++) {
                client.newEndpoint(losses.watch(to(listener)));
            }
            waitUntil(losses::any);
            listener.close();
            waitUntil(() -> losses.statuses.size() == 10);
            assertTrue(losses.statuses.stream().allMatch(status -> status < 0));
        }
    }

    @Test
    public void twoThreadsCloseTheSameThings() throws Exception {
        for (int round = 0; round < ROUNDS; round++) {
            UcpContext parent = new UcpContext(allFeatures());
            UcpWorker worker = parent.newWorker(new UcpWorkerParams());
            List<Closeable> all = Arrays.asList(connect(worker, worker), listen(worker), parent.registerMemory(zeros(8)), worker, parent);
            CyclicBarrier together = new CyclicBarrier(2);
            Callable<Boolean> closeAll = () -> {
                for (Closeable each : all) {
                    together.await();
                    each.close();
                }
                return all.stream().allMatch(each -> ((UcxNativeStruct) each).getNativeId() == null);
            };
            FutureTask<Boolean> other = new FutureTask<>(closeAll);
            new Thread(other).start();
            assertTrue(closeAll.call() | other.get());
        }
    }
}
