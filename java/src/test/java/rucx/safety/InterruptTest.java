package rucx.safety;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import java.nio.ByteBuffer;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.Test;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpRequest;
import org.openucx.jucx.ucp.UcpWorker;
import rucx.support.Background;
import rucx.support.WorkerTest;

public class InterruptTest extends WorkerTest {
    @Test
    public void anInterruptEndsAWaitAndStaysSet() throws Exception {
        AtomicBoolean wasSet = new AtomicBoolean();
        Background waiter = closeLater(Background.repeating(() -> {
            client.waitForEvents();
            if (Thread.interrupted()) {
                wasSet.set(true);
                throw new InterruptedException();
            }
        }));
        waitUntil(() -> waiter.isIn("waitForEvents"));
        waiter.thread.interrupt();
        waiter.awaitFailure();
        assertTrue(wasSet.get());
        assertCarries(connect(server, client), client);
    }

    @Test
    public void anInterruptedThreadStillSendsReceivesAndCloses() throws Exception {
        closeLater(Background.polling(server));
        ByteBuffer data = pattern(LONG, 1);
        ByteBuffer buffer = zeros(LONG);
        UcpRequest received = server.recvTaggedNonBlocking(buffer, null);
        Thread.currentThread().interrupt();
        UcpWorker worker = newWorker(context);
        UcpEndpoint endpoint = connect(worker, server);
        UcpRequest sent = endpoint.sendTaggedNonBlocking(data, null);
        while (!sent.isCompleted() || !received.isCompleted()) {
            worker.progress();
        }
        endpoint.close();
        worker.close();
        assertTrue(Thread.interrupted());
        assertEquals(data, buffer);
    }
}
