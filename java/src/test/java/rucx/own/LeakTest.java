package rucx.own;

import static org.junit.Assert.fail;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;
import org.openucx.jucx.ucp.UcpContext;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpListener;
import org.openucx.jucx.ucp.UcpWorker;
import rucx.support.Connection;
import rucx.support.Losses;
import rucx.support.WorkerTest;

public class LeakTest extends WorkerTest {
    /** A closed connection's sockets may outlast its request, and the JVM opens files of its own. */
    private static final int SLACK = 16;

    private static int descriptors() {
        return new File("/proc/self/fd").list().length;
    }

    private static long sharedMappings() throws IOException {
        return Files.readAllLines(Paths.get("/proc/self/maps")).stream().filter(line -> line.contains(" rw-s ")).count();
    }

    private void assertLeavesNothing(int rounds, ThrowingRunnable round) throws Throwable {
        round.run();
        int descriptors = descriptors() + SLACK;
        long mappings = sharedMappings() + SLACK;
        for (int done = 0; done < rounds; done++) {
            round.run();
        }
        try {
            progressUntil(() -> descriptors() <= descriptors && sharedMappings() <= mappings);
        } catch (InterruptedException timeLimit) {
            fail(descriptors() - descriptors + " descriptors and " + (sharedMappings() - mappings) + " mappings too many");
        }
    }

    @Test
    public void thousandsOfConnectionsLeaveNothing() throws Throwable {
        UcpListener listener = listen(server);
        AtomicInteger count = new AtomicInteger();
        assertLeavesNothing(2000, () -> {
            Connection connection = dial(client, listener, server);
            assertCarries(connection.dialled, server);
            boolean flushes = count.incrementAndGet() % 2 == 0;
            succeed(flushes ? connection.dialled.closeNonBlockingFlush() : connection.dialled.closeNonBlockingForce());
            connection.accepted.close();
        });
    }

    @Test
    public void rejectedCallersLeaveNothing() throws Throwable {
        UcpListener listener = listen(server);
        assertLeavesNothing(200, () -> {
            Losses losses = new Losses();
            UcpEndpoint endpoint = client.newEndpoint(losses.watch(to(listener)));
            nextCaller().reject();
            progressUntil(losses::any);
            endpoint.close();
        });
    }

    @Test
    public void closedWorkersLeaveNothingThoughTheirPartsWereLeftOpen() throws Throwable {
        assertLeavesNothing(50, () -> {
            UcpContext parent = new UcpContext(allFeatures());
            UcpWorker worker = newWorker(parent);
            parent.registerMemory(zeros(8));
            listen(worker);
            assertCarries(connect(worker, server), server);
            worker.close();
            parent.close();
        });
    }
}
