package rucx.own;

import static java.util.Collections.singleton;
import static org.junit.Assert.assertEquals;
import static org.openucx.jucx.UcxUtils.getAddress;
import static org.openucx.jucx.ucp.UcpConstants.UCP_AM_FLAG_PERSISTENT_DATA;
import static org.openucx.jucx.ucp.UcpConstants.UCP_AM_FLAG_WHOLE_MSG;
import static org.openucx.jucx.ucp.UcpConstants.UCP_AM_SEND_FLAG_REPLY;
import static org.openucx.jucx.ucp.UcpConstants.UCP_STREAM_RECV_FLAG_WAITALL;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_INPROGRESS;
import static rucx.support.Bytes.part;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.junit.Test;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpMemory;
import rucx.support.Child;
import rucx.support.Inbox;
import rucx.support.Losses;
import rucx.support.WorkerTest;

/** The other process is {@code java/native/examples/peer.rs}, which answers with the bytes reversed. */
public class RustPeerTest extends WorkerTest {
    private static final long TAG = 0x8000_0001_0000_0002L;
    private static final long KEY = 3;
    private static final int QUESTION = 7;
    private static final int ANSWER = 8;

    private Child rust(String... arguments) throws IOException {
        ProcessBuilder command = new ProcessBuilder(System.getProperty("rucx.test.peer"));
        command.command().addAll(Arrays.asList(arguments));
        return closeLater(new Child(command));
    }

    private static ByteBuffer reversed(ByteBuffer bytes) {
        ByteBuffer result = ByteBuffer.allocate(bytes.capacity());
        for (int index = 0; index < bytes.capacity(); index++) {
            result.put(index, bytes.get(bytes.capacity() - 1 - index));
        }
        return result;
    }

    private void converse(Child peer, UcpEndpoint endpoint) throws Exception {
        for (int size : new int[] {8, LONG}) {
            ByteBuffer question = pattern(size, size);
            ByteBuffer expected = reversed(question);

            ByteBuffer tagged = zeros(size);
            succeed(endpoint.sendTaggedNonBlocking(question, TAG, null), client.recvTaggedNonBlocking(tagged, ~TAG, EXACT, null));
            assertEquals(expected, tagged);

            ByteBuffer streamed = zeros(size);
            succeed(endpoint.sendStreamNonBlocking(question, null),
                endpoint.recvStreamNonBlocking(streamed, UCP_STREAM_RECV_FLAG_WAITALL, null));
            assertEquals(expected, streamed);

            Inbox inbox = new Inbox(UCS_INPROGRESS);
            client.setAmRecvHandler(ANSWER, inbox, UCP_AM_FLAG_WHOLE_MSG | UCP_AM_FLAG_PERSISTENT_DATA);
            long address = getAddress(question);
            succeed(endpoint.sendAmNonBlocking(QUESTION, address, 5, address, size, UCP_AM_SEND_FLAG_REPLY, null));
            progressUntil(inbox::any);
            ByteBuffer active = zeros(size);
            succeed(inbox.first().data.receive(getAddress(active), null));
            assertEquals(part(question, 0, 5), inbox.first().header);
            assertEquals(expected, active);

            UcpMemory memory = closeLater(context.registerMemory(question));
            ByteBuffer key = zeros(1024);
            succeed(endpoint.sendTaggedNonBlocking(memory.getRemoteKeyBuffer(), KEY, null),
                client.recvTaggedNonBlocking(key, KEY, EXACT, null));
            ByteBuffer got = zeros(size);
            succeed(endpoint.getNonBlocking(0, closeLater(endpoint.unpackRemoteKey(key)), got, null));
            assertEquals(expected, got);
        }
        endpoint.sendTaggedNonBlocking(zeros(0), TAG, null);
        progressUntil(peer::hasEnded);
        assertEquals(singleton(System.getenv("RUCX_TLS")), peer.finish());
    }

    @Test
    public void javaDialsRust() throws Exception {
        Child peer = rust("listen");
        converse(peer, client.newEndpoint(new Losses().watch(peer.bySocket())));
    }

    @Test
    public void rustDialsJava() throws Exception {
        Child peer = rust("dial", Integer.toString(listen(client).getAddress().getPort()));
        converse(peer, client.newEndpoint(new Losses().watch(to(nextCaller()))));
    }

    @Test
    public void javaConnectsToARustWorkersAddress() throws Exception {
        Child peer = rust("address");
        converse(peer, client.newEndpoint(new Losses().watch(peer.byAddress())));
    }
}
