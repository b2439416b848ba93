package rucx.compatible;

import static java.util.Collections.singletonList;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.openucx.jucx.UcxUtils.getAddress;
import static org.openucx.jucx.ucs.UcsConstants.MEMORY_TYPE.UCS_MEMORY_TYPE_HOST;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_ERR_MESSAGE_TRUNCATED;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_INPROGRESS;
import static rucx.support.Bytes.addresses;
import static rucx.support.Bytes.joined;
import static rucx.support.Bytes.part;
import static rucx.support.Bytes.sizes;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.junit.Before;
import org.junit.Test;
import org.openucx.jucx.UcxException;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpRequest;
import org.openucx.jucx.ucp.UcpRequestParams;
import org.openucx.jucx.ucp.UcpTagMessage;
import rucx.support.Endings;
import rucx.support.WorkerTest;

public class TagTest extends WorkerTest {
    private static final int[] SIZES = {0, 1, 8, 100, 4096, 70_001, LONG};

    private UcpEndpoint endpoint;

    @Before
    public void connectToServer() {
        endpoint = connect(client, server);
    }

    private UcpRequest send(ByteBuffer data, long tag) {
        return endpoint.sendTaggedNonBlocking(data, tag, null);
    }

    private UcpRequest receive(ByteBuffer buffer, long tag) {
        return server.recvTaggedNonBlocking(buffer, tag, EXACT, null);
    }

    private UcpTagMessage awaitMessage(long tag, long mask, boolean remove) throws Exception {
        progressUntil(() -> server.tagProbeNonBlocking(tag, mask, false) != null);
        return server.tagProbeNonBlocking(tag, mask, remove);
    }

    @Test
    public void aPostedReceiveGetsMessagesOfEverySize() throws Exception {
        for (int size : SIZES) {
            ByteBuffer data = pattern(size, size);
            ByteBuffer buffer = zeros(size + 5);
            UcpRequest received = receive(buffer, 3);
            assertEquals(UCS_INPROGRESS, received.getStatus());
            succeed(received, send(data, 3));
            assertEquals(size, received.getRecvSize());
            assertEquals(joined(data, zeros(5)), buffer);
        }
    }

    @Test
    public void aLateReceiveGetsMessagesOfEverySize() throws Exception {
        for (int size : SIZES) {
            ByteBuffer data = pattern(size, size);
            ByteBuffer buffer = zeros(size);
            UcpRequest sent = send(data, 3);
            awaitMessage(3, EXACT, false);
            UcpRequest received = receive(buffer, 3);
            succeed(sent, received);
            assertEquals(size, received.getRecvSize());
            assertEquals(3, received.getSenderTag());
            assertEquals(data, buffer);
        }
    }

    @Test
    public void eachOfTheSixtyFourBitsTellsTagsApart() throws Exception {
        for (int bit = 0; bit < Long.SIZE; bit++) {
            succeed(send(pattern(8, bit), 1L << bit));
        }
        for (int bit = Long.SIZE - 1; bit >= 0; bit--) {
            ByteBuffer buffer = zeros(8);
            UcpRequest received = receive(buffer, 1L << bit);
            succeed(received);
            assertEquals(1L << bit, received.getSenderTag());
            assertEquals(pattern(8, bit), buffer);
        }
    }

    @Test
    public void aMaskComparesOnlyItsBits() throws Exception {
        UcpRequest received = server.recvTaggedNonBlocking(zeros(8), 0xab12_3456_789a_bc0dL, 0xff00_0000_0000_000fL, null);
        succeed(send(zeros(8), 0xac12_3456_789a_bc0dL), send(zeros(8), 0xab12_3456_789a_bc0eL), send(zeros(8), 0xabff_0000_ffff_00fdL));
        succeed(received);
        assertEquals(0xabff_0000_ffff_00fdL, received.getSenderTag());
    }

    @Test
    public void aReceiveWithNoTagTakesAnyInTheOrderSent() throws Exception {
        long[] tags = {-1, 5, Long.MIN_VALUE, 0, 5};
        for (long tag : tags) {
            succeed(send(zeros(1), tag));
        }
        for (long tag : tags) {
            UcpRequest received = server.recvTaggedNonBlocking(zeros(1), null);
            succeed(received);
            assertEquals(tag, received.getSenderTag());
        }
    }

    @Test
    public void theEarliestMatchingReceiveWinsWhateverItsMask() throws Exception {
        long[] masks = {0xf0, EXACT, 0, EXACT};
        List<UcpRequest> receives = new ArrayList<>();
        for (long mask : masks) {
            receives.add(server.recvTaggedNonBlocking(zeros(8), 0x42, mask, null));
        }
        for (int index = 0; index < masks.length; index++) {
            succeed(send(zeros(index + 1), 0x42), receives.get(index));
            assertEquals(index + 1, receives.get(index).getRecvSize());
        }
    }

    @Test
    public void aShortMessageDoesNotOvertakeALongOne() throws Exception {
        UcpRequest first = receive(zeros(LONG), 1);
        UcpRequest second = receive(zeros(LONG), 1);
        succeed(send(zeros(LONG), 1), send(zeros(8), 1), first, second);
        assertEquals(LONG, first.getRecvSize());
        assertEquals(8, second.getRecvSize());
    }

    @Test
    public void aBurstBeyondEveryQueueArrivesInOrder() throws Exception {
        int count = 5000;
        ByteBuffer data = pattern(count * 200, 1);
        ByteBuffer buffer = zeros(count * 200);
        UcpRequest[] requests = new UcpRequest[2 * count];
        for (int index = 0; index < count; index++) {
            requests[index] = send(part(data, index * 200, 200), 1);
        }
        for (int index = 0; index < count; index++) {
            requests[count + index] = receive(part(buffer, index * 200, 200), 1);
        }
        succeed(requests);
        assertEquals(data, buffer);
    }

    @Test
    public void aBufferCountsFromPositionToLimitAndIsNotMoved() throws Exception {
        ByteBuffer data = pattern(100, 1);
        ByteBuffer buffer = zeros(100);
        data.limit(50).position(20);
        buffer.limit(90).position(60);
        succeed(send(data, 1), receive(buffer, 1));
        assertEquals(Arrays.asList(20, 50, 60, 90), Arrays.asList(data.position(), data.limit(), buffer.position(), buffer.limit()));
        buffer.clear();
        assertEquals(joined(zeros(60), data, zeros(10)), buffer);
    }

    @Test
    public void addressesServeAsBuffers() throws Exception {
        ByteBuffer data = pattern(300, 1);
        ByteBuffer buffer = zeros(300);
        succeed(endpoint.sendTaggedNonBlocking(getAddress(data), 300, 1, null, UCS_MEMORY_TYPE_HOST),
            server.recvTaggedNonBlocking(getAddress(buffer), 300, 1, EXACT, null, new UcpRequestParams()));
        assertEquals(data, buffer);
    }

    @Test
    public void partsAreGatheredAndScatteredAtDifferentCuts() throws Exception {
        for (int size : new int[] {10, 5000, LONG}) {
            ByteBuffer[] from = {pattern(3, 1), zeros(0), pattern(size, 2), pattern(7, 3)};
            ByteBuffer[] into = {zeros(size / 2), zeros(1), zeros(0), zeros(size / 2 + 9)};
            UcpRequest received = server.recvTaggedNonBlocking(addresses(into), sizes(into), 1, EXACT, null);
            succeed(received, endpoint.sendTaggedNonBlocking(addresses(from), sizes(from), 1, null));
            assertEquals(size + 10, received.getRecvSize());
            assertEquals(joined(from), joined(into));
        }
    }

    @Test
    public void listsOfUnequalLengthAreRefused() {
        long[] one = addresses(zeros(8));
        assertThrows(UcxException.class, () -> endpoint.sendTaggedNonBlocking(one, new long[] {4, 4}, 1, null));
        assertThrows(UcxException.class, () -> server.recvTaggedNonBlocking(one, new long[0], 1, EXACT, null));
    }

    @Test
    public void heapBuffersAreRefused() {
        assertThrows(UcxException.class, () -> send(ByteBuffer.allocate(8), 1));
        assertThrows(UcxException.class, () -> receive(ByteBuffer.allocate(8), 1));
        assertThrows(UcxException.class, () -> context.registerMemory(ByteBuffer.allocate(8)));
    }

    @Test
    public void aMessageTooLongFailsOnlyItsReceiveAndWritesNoFurther() throws Exception {
        for (int size : new int[] {64, LONG}) {
            ByteBuffer buffer = zeros(size);
            Endings endings = new Endings();
            UcpRequest received = server.recvTaggedNonBlocking(part(buffer, 0, 16), 1, EXACT, endings);
            succeed(send(pattern(size, 1), 1));
            assertEquals(UCS_ERR_MESSAGE_TRUNCATED, statusOf(received));
            assertEquals(singletonList(UCS_ERR_MESSAGE_TRUNCATED), endings.statuses);
            assertEquals(1, received.getSenderTag());
            assertEquals(size, received.getRecvSize());
            assertEquals(zeros(size - 16), part(buffer, 16, size - 16));
        }
        assertCarries(endpoint, server);
    }

    @Test
    public void aLateReceiveIsTruncatedToo() throws Exception {
        succeed(send(zeros(64), 1));
        awaitMessage(1, EXACT, false);
        assertEquals(UCS_ERR_MESSAGE_TRUNCATED, outcomeOf(() -> receive(zeros(16), 1)));
        assertNull(server.tagProbeNonBlocking(1, EXACT, false));
    }

    @Test
    public void aProbeDescribesAMessageAndLeavesIt() throws Exception {
        assertNull(server.tagProbeNonBlocking(0, 0, false));
        succeed(send(zeros(33), 0x5_0000_0007L));
        UcpTagMessage message = awaitMessage(7, 0xff, false);
        assertEquals(33, message.getRecvLength());
        assertEquals(0x5_0000_0007L, message.getSenderTag());
        assertNull(server.tagProbeNonBlocking(7, EXACT, false));
        succeed(receive(zeros(33), 0x5_0000_0007L));
    }

    @Test
    public void aRemovedMessageGoesOnlyToItsOwnReceive() throws Exception {
        for (int size : new int[] {33, LONG}) {
            ByteBuffer data = pattern(size, 1);
            ByteBuffer buffer = zeros(size);
            UcpRequest sent = send(data, 7);
            UcpTagMessage message = awaitMessage(7, EXACT, true);
            assertEquals(size, message.getRecvLength());
            assertNull(server.tagProbeNonBlocking(7, EXACT, false));
            UcpRequest rival = receive(zeros(size), 7);
            UcpRequest received = server.recvTaggedMessageNonBlocking(buffer, message, null);
            succeed(sent, received);
            assertEquals(data, buffer);
            assertEquals(7, received.getSenderTag());
            assertFalse(rival.isCompleted());
            succeed(send(zeros(1), 7), rival);
        }
    }

    @Test
    public void aWorkerSendsToItself() throws Exception {
        assertCarries(connect(client, client), client);
    }
}
