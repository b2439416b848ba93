package rucx.support;

import static org.junit.Assert.assertEquals;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_OK;

import java.io.Closeable;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.After;
import org.junit.Before;
import org.junit.Rule;
import org.junit.rules.Timeout;
import org.openucx.jucx.UcxException;
import org.openucx.jucx.UcxNativeStruct;
import org.openucx.jucx.ucp.UcpConnectionRequest;
import org.openucx.jucx.ucp.UcpContext;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpEndpointParams;
import org.openucx.jucx.ucp.UcpListener;
import org.openucx.jucx.ucp.UcpListenerParams;
import org.openucx.jucx.ucp.UcpParams;
import org.openucx.jucx.ucp.UcpRequest;
import org.openucx.jucx.ucp.UcpWorker;
import org.openucx.jucx.ucp.UcpWorkerParams;

/** Gives each test a time limit and two workers, and closes what the test leaves open. */
public abstract class WorkerTest {
    public static final long EXACT = -1;
    /** Too long for any eager protocol, ring or socket buffer, so that it needs both sides' progress. */
    public static final int LONG = 6 << 20;
    public static final InetSocketAddress ANY_PORT = new InetSocketAddress("127.0.0.1", 0);
    private static final long FENCE_TAG = 0x7e57_fe4c_e000_0000L;

    @Rule public final Timeout timeout = Timeout.seconds(Integer.getInteger("rucx.test.timeout", 60));

    protected UcpContext context;
    protected UcpWorker client;
    protected UcpWorker server;
    /** The callers of every listener that {@link #listen} made. */
    protected final Queue<UcpConnectionRequest> callers = new ConcurrentLinkedQueue<>();

    private final List<UcpWorker> workers = new CopyOnWriteArrayList<>();
    private final Deque<Closeable> opened = new ConcurrentLinkedDeque<>();
    /** An address does not keep its buffer alive. */
    private final Queue<ByteBuffer> buffers = new ConcurrentLinkedQueue<>();

    public static UcpParams allFeatures() {
        return new UcpParams().requestTagFeature().requestStreamFeature().requestAmFeature()
            .requestRmaFeature().requestWakeupFeature().setMtWorkersShared(true);
    }

    @Before
    public final void openWorkers() {
        context = closeLater(new UcpContext(allFeatures()));
        client = newWorker(context);
        server = newWorker(context);
    }

    @After
    public final void closeTheRest() throws IOException {
        for (Closeable each : opened) {
            if (!(each instanceof UcxNativeStruct) || ((UcxNativeStruct) each).getNativeId() != null) {
                each.close();
            }
        }
    }

    protected final <T extends Closeable> T closeLater(T resource) {
        opened.push(resource);
        return resource;
    }

    protected final UcpWorker newWorker(UcpContext parent) {
        return newWorker(parent, new UcpWorkerParams().requestThreadSafety());
    }

    protected final UcpWorker newWorker(UcpContext parent, UcpWorkerParams params) {
        UcpWorker worker = closeLater(parent.newWorker(params));
        workers.add(worker);
        return worker;
    }

    protected final ByteBuffer zeros(int size) {
        return keep(ByteBuffer.allocateDirect(size));
    }

    protected final ByteBuffer pattern(int size, long seed) {
        return keep(Bytes.pattern(size, seed));
    }

    private ByteBuffer keep(ByteBuffer buffer) {
        buffers.add(buffer);
        return buffer;
    }

    protected static UcpEndpointParams to(UcpWorker worker) {
        return new UcpEndpointParams().setUcpAddress(worker.getAddress());
    }

    protected static UcpEndpointParams to(UcpListener listener) {
        return new UcpEndpointParams().setSocketAddress(listener.getAddress());
    }

    public static UcpEndpointParams to(UcpConnectionRequest caller) {
        return new UcpEndpointParams().setConnectionRequest(caller);
    }

    /** The default error handler would throw from the progress of whichever side closes last. */
    protected static UcpEndpoint connect(UcpWorker from, UcpWorker to) {
        return from.newEndpoint(to(to).setErrorHandler(new Losses()));
    }

    protected final UcpListener listen(UcpWorker worker) {
        return closeLater(worker.newListener(new UcpListenerParams().setSockAddr(ANY_PORT).setConnectionHandler(callers::add)));
    }

    protected final UcpConnectionRequest nextCaller() throws Exception {
        progressUntil(() -> !callers.isEmpty());
        return callers.remove();
    }

    protected final Connection dial(UcpWorker from, UcpListener listener, UcpWorker acceptor) throws Exception {
        Connection connection = new Connection();
        connection.dialled = from.newEndpoint(connection.dialledLosses.watch(to(listener)));
        connection.accepted = acceptor.newEndpoint(connection.acceptedLosses.watch(to(nextCaller())));
        succeed(connection.dialled.flushNonBlocking(null), connection.accepted.flushNonBlocking(null));
        return connection;
    }

    protected final Connection dial() throws Exception {
        return dial(client, listen(server), server);
    }

    protected final void progressUntil(Callable<Boolean> condition) throws Exception {
        waitUntil(() -> {
            if (condition.call()) {
                return true;
            }
            for (UcpWorker worker : workers) {
                if (worker.getNativeId() != null) {
                    worker.progress();
                }
            }
            return false;
        });
    }

    /** Makes no progress. */
    protected static void waitUntil(Callable<Boolean> condition) throws Exception {
        while (!condition.call()) {
            // This is how the time limit ends a test.
            if (Thread.interrupted()) {
                throw new InterruptedException();
            }
            Thread.yield();
        }
    }

    protected final void succeed(UcpRequest... requests) throws Exception {
        progressUntil(() -> Arrays.stream(requests).allMatch(UcpRequest::isCompleted));
        for (UcpRequest request : requests) {
            assertEquals(UCS_OK, request.getStatus());
        }
    }

    protected final int statusOf(UcpRequest request) throws Exception {
        progressUntil(request::isCompleted);
        return request.getStatus();
    }

    /** An operation that fails as it starts throws its status, and one that fails later leaves it in its request. */
    protected final int outcomeOf(Callable<UcpRequest> operation) throws Exception {
        UcpRequest request;
        try {
            request = operation.call();
        } catch (UcxException failure) {
            return failure.getStatus();
        }
        return statusOf(request);
    }

    /** Checks that a message gets through. Short ones that were sent before it have then arrived too. */
    protected final void assertCarries(UcpEndpoint endpoint, UcpWorker receiver) throws Exception {
        ByteBuffer sent = pattern(24, 99);
        ByteBuffer received = zeros(24);
        succeed(endpoint.sendTaggedNonBlocking(sent, FENCE_TAG, null), receiver.recvTaggedNonBlocking(received, FENCE_TAG, EXACT, null));
        assertEquals(sent, received);
    }
}
