package rucx.compatible;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNull;
import static org.openucx.jucx.ucp.UcpConstants.UCP_STREAM_RECV_FLAG_WAITALL;
import static rucx.support.Bytes.addresses;
import static rucx.support.Bytes.joined;
import static rucx.support.Bytes.sizes;

import java.nio.ByteBuffer;
import org.junit.Before;
import org.junit.Test;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpRequest;
import rucx.support.Connection;
import rucx.support.Endings;
import rucx.support.WorkerTest;

public class StreamTest extends WorkerTest {
    private UcpEndpoint writer;
    private UcpEndpoint reader;

    @Before
    public void dialServer() throws Exception {
        Connection connection = dial();
        writer = connection.dialled;
        reader = connection.accepted;
    }

    private static UcpRequest fill(UcpEndpoint from, ByteBuffer buffer) {
        return from.recvStreamNonBlocking(buffer, UCP_STREAM_RECV_FLAG_WAITALL, null);
    }

    @Test
    public void aReceiveEndsWithWhateverHasArrived() throws Exception {
        ByteBuffer buffer = zeros(100);
        Endings endings = new Endings();
        succeed(reader.recvStreamNonBlocking(buffer, 0, endings), writer.sendStreamNonBlocking(pattern(10, 1), null));
        assertEquals(10, endings.size);
        assertEquals(joined(pattern(10, 1), zeros(90)), buffer);
    }

    @Test
    public void waitAllJoinsSendsUntilTheBufferIsFull() throws Exception {
        ByteBuffer buffer = zeros(30);
        UcpRequest received = fill(reader, buffer);
        succeed(writer.sendStreamNonBlocking(pattern(10, 1), null));
        assertCarries(writer, server);
        assertFalse(received.isCompleted());
        succeed(writer.sendStreamNonBlocking(pattern(20, 2), null), received);
        assertEquals(30, received.getRecvSize());
        assertEquals(joined(pattern(10, 1), pattern(20, 2)), buffer);
    }

    @Test
    public void receivesSplitOneSendInTheOrderPosted() throws Exception {
        ByteBuffer data = pattern(LONG, 1);
        ByteBuffer[] parts = {zeros(1), zeros(LONG - 100), zeros(99)};
        succeed(writer.sendStreamNonBlocking(data, null), fill(reader, parts[0]), fill(reader, parts[1]), fill(reader, parts[2]));
        assertEquals(data, joined(parts));
    }

    @Test
    public void partsAreGatheredAndScattered() throws Exception {
        ByteBuffer[] from = {pattern(3, 1), pattern(100_000, 2), pattern(7, 3)};
        ByteBuffer[] into = {zeros(50_000), zeros(50_010)};
        UcpRequest received = reader.recvStreamNonBlocking(addresses(into), sizes(into), UCP_STREAM_RECV_FLAG_WAITALL, null);
        succeed(received, writer.sendStreamNonBlocking(addresses(from), sizes(from), null));
        assertEquals(100_010, received.getRecvSize());
        assertEquals(joined(from), joined(into));
    }

    @Test
    public void eachDirectionOfEachConnectionHasItsOwnBytes() throws Exception {
        Connection second = dial();
        UcpEndpoint[] ends = {writer, reader, second.dialled, second.accepted};
        for (int end = 0; end < ends.length; end++) {
            succeed(ends[end].sendStreamNonBlocking(pattern(16, end), null));
        }
        for (int end = ends.length - 1; end >= 0; end--) {
            ByteBuffer buffer = zeros(16);
            succeed(fill(ends[end ^ 1], buffer));
            assertEquals(pattern(16, end), buffer);
        }
    }

    @Test
    public void endpointsMadeFromEachOthersAddressesShareAStream() throws Exception {
        ByteBuffer buffer = zeros(16);
        succeed(connect(client, server).sendStreamNonBlocking(pattern(16, 1), null), fill(connect(server, client), buffer));
        assertEquals(pattern(16, 1), buffer);
    }

    @Test
    public void aStreamsBytesMatchNoTag() throws Exception {
        succeed(writer.sendStreamNonBlocking(zeros(16), null));
        assertCarries(writer, server);
        assertNull(server.tagProbeNonBlocking(0, 0, false));
    }
}
