package rucx.compatible;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_ERR_BUSY;

import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.Test;
import org.openucx.jucx.UcxException;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpListener;
import org.openucx.jucx.ucp.UcpRequest;
import rucx.support.Background;
import rucx.support.Losses;
import rucx.support.WorkerTest;

public class WakeUpTest extends WorkerTest {
    /** A wait also ends by itself after a second, so it takes this many for lost signals to overrun the time limit. */
    private static final int WAITS = 100;

    @Test
    public void aSignalEndsAWaitOnAnotherThread() throws Exception {
        AtomicInteger returns = new AtomicInteger();
        Background sleeper = closeLater(Background.waking(server, () -> {
            server.waitForEvents();
            returns.incrementAndGet();
        }));
        for (int signals = 0; signals < WAITS; signals++) {
            int before = returns.get();
            server.signal();
            waitUntil(() -> returns.get() > before && sleeper.isIn("waitForEvents"));
        }
        assertTrue(returns.get() >= WAITS);
    }

    @Test
    public void aSignalBeforeTheWaitIsNotLost() throws Exception {
        Background waits = Background.repeating(() -> {
            server.signal();
            server.waitForEvents();
        });
        assertTrue(closeLater(waits).awaitSteps(WAITS).thread.isAlive());
    }

    @Test
    public void messagesWakeASleepingWorker() throws Exception {
        UcpEndpoint endpoint = connect(client, server);
        assertCarries(endpoint, server);
        List<ByteBuffer> buffers = Arrays.asList(zeros(8), zeros(LONG), zeros(8));
        List<UcpRequest> receives = new ArrayList<>();
        buffers.forEach(buffer -> receives.add(server.recvTaggedNonBlocking(buffer, null)));
        closeLater(Background.sleeping(server));
        for (int index = 0; index < buffers.size(); index++) {
            ByteBuffer data = pattern(buffers.get(index).capacity(), index);
            UcpRequest received = receives.get(index);
            client.progressRequest(endpoint.sendTaggedNonBlocking(data, null));
            waitUntil(() -> client.progress() >= 0 && received.isCompleted());
            assertEquals(data, buffers.get(index));
        }
    }

    @Test
    public void aCallerWakesASleepingWorker() throws Exception {
        UcpListener listener = listen(server);
        closeLater(Background.sleeping(server));
        client.newEndpoint(new Losses().watch(to(listener)));
        waitUntil(() -> client.progress() >= 0 && !callers.isEmpty());
        assertEquals(1, callers.size());
        callers.remove().reject();
    }

    @Test
    public void theDescriptorIsOpenAndStaysTheSame() {
        int descriptor = server.getEventFD();
        server.arm();
        assertEquals(descriptor, server.getEventFD());
        assertNotEquals(descriptor, client.getEventFD());
        assertTrue(Files.isSymbolicLink(Paths.get("/proc/self/fd/" + descriptor)));
    }

    @Test
    public void armingAfterASignalIsBusyOnce() {
        server.signal();
        assertEquals(UCS_ERR_BUSY, assertThrows(UcxException.class, server::arm).getStatus());
        server.arm();
    }
}
