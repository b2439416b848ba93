package rucx.own;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;
import org.openucx.jucx.ucp.UcpContext;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpListener;
import org.openucx.jucx.ucp.UcpRequest;
import org.openucx.jucx.ucp.UcpWorker;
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
        // A leak runs into the time limit here.
        progressUntil(() -> descriptors() <= descriptors && sharedMappings() <= mappings);
    }

    @Test
    public void thousandsOfConnectionsLeaveNothing() throws Throwable {
        UcpListener listener = listen(server);
        assertLeavesNothing(40, () -> {
            List<UcpEndpoint> dialled = new ArrayList<>();
            List<UcpEndpoint> accepted = new ArrayList<>();
            while (dialled.size() < 50) {
                dialled.add(client.newEndpoint(new Losses().watch(to(listener))));
            }
            while (accepted.size() < dialled.size()) {
                accepted.add(server.newEndpoint(new Losses().watch(to(nextCaller()))));
            }
            List<UcpRequest> requests = new ArrayList<>();
            for (UcpEndpoint endpoint : dialled) {
                requests.add(endpoint.sendTaggedNonBlocking(zeros(8), null));
                requests.add(server.recvTaggedNonBlocking(zeros(8), null));
            }
            succeed(requests.toArray(new UcpRequest[0]));
            for (int index = 0; index < dialled.size(); index++) {
                requests.add(index % 2 == 0 ? dialled.get(index).closeNonBlockingFlush() : dialled.get(index).closeNonBlockingForce());
            }
            succeed(requests.toArray(new UcpRequest[0]));
            succeed(accepted.stream().map(UcpEndpoint::closeNonBlockingForce).toArray(UcpRequest[]::new));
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
        assertLeavesNothing(30, () -> {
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
