package rucx.support;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BooleanSupplier;
import org.openucx.jucx.ucp.UcpConnectionRequest;
import org.openucx.jucx.ucp.UcpContext;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpListener;
import org.openucx.jucx.ucp.UcpListenerParams;
import org.openucx.jucx.ucp.UcpParams;
import org.openucx.jucx.ucp.UcpRequest;
import org.openucx.jucx.ucp.UcpWorker;
import org.openucx.jucx.ucp.UcpWorkerParams;

/**
 * A program that sends the messages of tag {@link #ECHO} to its first caller, until one is empty.
 * It takes a key and a value of the configuration, or no argument.
 */
public final class EchoServer {
    public static final long ECHO = 1;

    private EchoServer() { }

    public static void main(String[] arguments) throws Exception {
        endWithParent();
        UcpParams params = WorkerTest.allFeatures();
        if (arguments.length > 0) {
            params.setConfig(arguments[0], arguments[1]);
        }
        AtomicReference<UcpConnectionRequest> caller = new AtomicReference<>();
        UcpListenerParams listening = new UcpListenerParams().setSockAddr(WorkerTest.ANY_PORT).setConnectionHandler(caller::set);
        try (UcpContext context = new UcpContext(params);
             UcpWorker worker = context.newWorker(new UcpWorkerParams());
             UcpListener listener = worker.newListener(listening)) {
            System.out.println("port " + listener.getAddress().getPort());
            System.out.println("address " + Arrays.toString(addressOf(worker)));
            sleepUntil(worker, () -> caller.get() != null);
            echo(worker, worker.newEndpoint(new Losses().watch(WorkerTest.to(caller.get()))));
        }
    }

    private static void echo(UcpWorker worker, UcpEndpoint endpoint) throws Exception {
        ByteBuffer buffer = ByteBuffer.allocateDirect(WorkerTest.LONG);
        for (;;) {
            UcpRequest received = worker.recvTaggedNonBlocking(buffer, ECHO, WorkerTest.EXACT, null);
            sleepUntil(worker, received::isCompleted);
            if (received.getRecvSize() == 0) {
                return;
            }
            UcpRequest sent = endpoint.sendTaggedNonBlocking(Bytes.part(buffer, 0, (int) received.getRecvSize()), ECHO, null);
            sleepUntil(worker, sent::isCompleted);
        }
    }

    private static void sleepUntil(UcpWorker worker, BooleanSupplier condition) throws Exception {
        while (!condition.getAsBoolean()) {
            if (worker.progress() == 0 && !condition.getAsBoolean()) {
                worker.waitForEvents();
            }
        }
    }

    private static byte[] addressOf(UcpWorker worker) {
        ByteBuffer address = worker.getAddress();
        byte[] bytes = new byte[address.remaining()];
        address.get(bytes);
        return bytes;
    }

    /** A test that is killed must leave no process behind. */
    private static void endWithParent() {
        Background.repeating(() -> {
            if (System.in.read() < 0) {
                Runtime.getRuntime().halt(1);
            }
        });
    }
}
