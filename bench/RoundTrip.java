import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.openucx.jucx.ucp.UcpContext;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpEndpointParams;
import org.openucx.jucx.ucp.UcpParams;
import org.openucx.jucx.ucp.UcpRequest;
import org.openucx.jucx.ucp.UcpWorker;
import org.openucx.jucx.ucp.UcpWorkerParams;

/**
 * Prints the nanoseconds for half a round trip of 8 tagged bytes to a second JVM. The arguments are the seconds to warm up and to measure.
 *
 * <p>It asks for neither thread safety nor the peer error mode: the first costs JUCX a lock, and the second its shared memory.
 * Like {@code rucx perf}, it swaps addresses through pipes, leaves both processes to the scheduler, and takes the median of five batches.
 */
public final class RoundTrip {
    private static final long TAG = 1;
    private static final long EXACT = -1;
    private static final long LAST = -1;
    private static final int BATCHES = 5;
    private static final int TRIPS_PER_CLOCK_READING = 200;

    private final ByteBuffer outgoing = ByteBuffer.allocateDirect(Long.BYTES);
    private final ByteBuffer incoming = ByteBuffer.allocateDirect(Long.BYTES);
    private final UcpWorker worker;
    private final UcpEndpoint peer;

    private RoundTrip(UcpWorker worker, InputStream fromPeer, OutputStream toPeer) throws IOException {
        ByteBuffer own = worker.getAddress();
        DataOutputStream output = new DataOutputStream(toPeer);
        output.writeInt(own.remaining());
        while (own.hasRemaining()) {
            output.write(own.get());
        }
        output.flush();

        DataInputStream input = new DataInputStream(fromPeer);
        ByteBuffer address = ByteBuffer.allocateDirect(input.readInt());
        for (int index = 0; index < address.capacity(); index++) {
            address.put(index, input.readByte());
        }
        this.worker = worker;
        // The side that ends first is no error for the other.
        peer = worker.newEndpoint(new UcpEndpointParams().setUcpAddress(address).setErrorHandler((endpoint, status, message) -> { }));
    }

    /** Sends a number, and gives the next that arrives. Posting the receive while the message travels hides its cost. */
    private long exchange(long number) throws Exception {
        UcpRequest sent = send(number);
        long answer = receive();
        worker.progressRequest(sent);
        return answer;
    }

    private UcpRequest send(long number) {
        outgoing.putLong(0, number);
        return peer.sendTaggedNonBlocking(outgoing, TAG, null);
    }

    private long receive() throws Exception {
        worker.progressRequest(worker.recvTaggedNonBlocking(incoming, TAG, EXACT, null));
        return incoming.getLong(0);
    }

    private void echo() throws Exception {
        for (long number = receive(); number != LAST; ) {
            number = exchange(number);
        }
    }

    private double batch(double seconds) throws Exception {
        long start = System.nanoTime();
        long trips = 0;
        long took;
        do {
            for (int left = TRIPS_PER_CLOCK_READING; left > 0; left--) {
                if (exchange(++trips) != trips) {
                    throw new IllegalStateException("the wrong bytes came back");
                }
            }
            took = System.nanoTime() - start;
        } while (took < seconds * 1e9);
        return took / (2.0 * trips);
    }

    /** Many short batches warm up the very code that is then timed. */
    private double measure(double warmUp, double seconds) throws Exception {
        for (long start = System.nanoTime(); System.nanoTime() - start < warmUp * 1e9; ) {
            batch(0.001);
        }
        double[] figures = new double[BATCHES];
        for (int index = 0; index < BATCHES; index++) {
            figures[index] = batch(seconds / BATCHES);
        }
        worker.progressRequest(send(LAST));
        Arrays.sort(figures);
        return figures[BATCHES / 2];
    }

    private static void lead(UcpWorker worker, double warmUp, double seconds) throws Exception {
        String java = System.getProperty("java.home") + "/bin/java";
        Process partner = new ProcessBuilder(java, "-cp", System.getProperty("java.class.path"), RoundTrip.class.getName(), "partner")
            .redirectError(ProcessBuilder.Redirect.INHERIT).start();
        try {
            double figure = new RoundTrip(worker, partner.getInputStream(), partner.getOutputStream()).measure(warmUp, seconds);
            while (partner.isAlive()) {
                worker.progress();
            }
            if (partner.exitValue() != 0) {
                throw new IllegalStateException("the partner failed with status " + partner.exitValue());
            }
            System.out.println("figure " + figure);
        } finally {
            partner.destroyForcibly();
        }
    }

    public static void main(String[] arguments) throws Exception {
        try (UcpContext context = new UcpContext(new UcpParams().requestTagFeature());
             UcpWorker worker = context.newWorker(new UcpWorkerParams())) {
            if (arguments[0].equals("partner")) {
                new RoundTrip(worker, System.in, System.out).echo();
            } else {
                lead(worker, Double.parseDouble(arguments[0]), Double.parseDouble(arguments[1]));
            }
        }
    }
}
