package rucx.safety;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;
import static org.openucx.jucx.UcxUtils.getAddress;
import static org.openucx.jucx.ucs.UcsConstants.MEMORY_TYPE.UCS_MEMORY_TYPE_HOST;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_OK;
import static rucx.support.Bytes.addresses;
import static rucx.support.Bytes.part;

import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import org.junit.Before;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;
import org.openucx.jucx.UcxException;
import org.openucx.jucx.UcxUtils;
import org.openucx.jucx.ucp.UcpContext;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpEndpointParams;
import org.openucx.jucx.ucp.UcpMemMapParams;
import org.openucx.jucx.ucp.UcpMemory;
import org.openucx.jucx.ucp.UcpRemoteKey;
import org.openucx.jucx.ucp.UcpTagMessage;
import rucx.support.Inbox;
import rucx.support.WorkerTest;

public class BadArgumentTest extends WorkerTest {
    private UcpEndpoint endpoint;
    private ByteBuffer target;
    private UcpMemory memory;
    private UcpRemoteKey key;

    @Before
    public void connectAndRegister() {
        endpoint = connect(client, server);
        target = zeros(300);
        memory = closeLater(context.registerMemory(part(target, 100, 100)));
        key = endpoint.unpackRemoteKey(memory.getRemoteKeyBuffer());
    }

    private void assertAllThrow(Class<? extends Throwable> kind, ThrowingRunnable... calls) throws Exception {
        for (int index = 0; index < calls.length; index++) {
            assertThrows("call " + index, kind, calls[index]);
        }
        assertCarries(endpoint, server);
    }

    @Test
    public void aReadOnlyBufferIsNeverWritten() throws Exception {
        ByteBuffer readOnly = zeros(8).asReadOnlyBuffer();
        succeed(endpoint.sendTaggedNonBlocking(pattern(8, 1), 1, null));
        progressUntil(() -> server.tagProbeNonBlocking(1, EXACT, false) != null);
        UcpTagMessage message = server.tagProbeNonBlocking(1, EXACT, true);
        assertAllThrow(UcxException.class,
            () -> server.recvTaggedNonBlocking(readOnly, null),
            () -> server.recvTaggedMessageNonBlocking(readOnly, message, null),
            () -> endpoint.recvStreamNonBlocking(readOnly, 0, null),
            () -> endpoint.getNonBlocking(memory.getAddress(), key, readOnly, null),
            () -> endpoint.getNonBlockingImplicit(memory.getAddress(), key, readOnly));
    }

    @Test
    public void aFileMappedReadOnlyIsSentAndReadButTakesNoPut() throws Exception {
        Path file = Files.write(Files.createTempFile("rucx", null), new byte[] {1, 2, 3, 4});
        try (FileChannel channel = FileChannel.open(file, StandardOpenOption.READ, StandardOpenOption.DELETE_ON_CLOSE)) {
            ByteBuffer mapped = channel.map(FileChannel.MapMode.READ_ONLY, 0, 4);
            ByteBuffer received = zeros(4);
            succeed(endpoint.sendTaggedNonBlocking(mapped, null), server.recvTaggedNonBlocking(received, null));
            assertEquals(mapped, received);

            UcpMemory exposed = closeLater(context.registerMemory(mapped));
            UcpRemoteKey exposedKey = endpoint.unpackRemoteKey(exposed.getRemoteKeyBuffer());
            ByteBuffer read = zeros(4);
            succeed(endpoint.getNonBlocking(exposed.getAddress(), exposedKey, read, null));
            assertEquals(mapped, read);
            assertTrue(outcomeOf(() -> endpoint.putNonBlocking(zeros(4), exposed.getAddress(), exposedKey, null)) < 0);
        }
    }

    @Test
    public void negativeSizesAreRefused() throws Exception {
        ByteBuffer buffer = zeros(8);
        long address = getAddress(buffer);
        for (long size : new long[] {-1, Long.MIN_VALUE}) {
            assertAllThrow(UcxException.class,
                () -> endpoint.sendTaggedNonBlocking(address, size, 1, null),
                () -> endpoint.sendTaggedNonBlocking(addresses(buffer, buffer), new long[] {8, size}, 1, null),
                () -> server.recvTaggedNonBlocking(address, size, 1, EXACT, null),
                () -> server.recvTaggedNonBlocking(addresses(buffer, buffer), new long[] {8, size}, 1, EXACT, null),
                () -> endpoint.sendStreamNonBlocking(address, size, null),
                () -> endpoint.recvStreamNonBlocking(address, size, 0, null),
                () -> endpoint.sendAmNonBlocking(1, address, size, address, 8, 0, null),
                () -> endpoint.sendAmNonBlocking(1, address, 8, address, size, 0, null),
                () -> endpoint.putNonBlocking(address, size, memory.getAddress(), key, null),
                () -> endpoint.getNonBlocking(memory.getAddress(), key, address, size, null),
                () -> context.memoryMap(new UcpMemMapParams().allocate().setLength(size)),
                () -> context.memoryMap(new UcpMemMapParams().setAddress(address).setLength(size)));
            assertAllThrow(RuntimeException.class, () -> UcxUtils.getByteBufferView(address, size));
        }
    }

    @Test
    public void sizesBeyondAllMemoryAreRefused() throws Exception {
        ByteBuffer buffer = zeros(8);
        long[] wrapping = {Long.MAX_VALUE, Long.MAX_VALUE, 2};
        assertAllThrow(UcxException.class,
            () -> context.memoryMap(new UcpMemMapParams().allocate().setLength(Long.MAX_VALUE)),
            () -> endpoint.sendTaggedNonBlocking(addresses(buffer, buffer, buffer), wrapping, 1, null));
        assertAllThrow(RuntimeException.class, () -> UcxUtils.getByteBufferView(getAddress(buffer), 1L << 31));
    }

    @Test
    public void allocatingAtAFixedAddressReplacesNothing() throws Exception {
        int page = 1 << 16;
        ByteBuffer inUse = pattern(2 * page, 1);
        long aligned = (getAddress(inUse) + page - 1) & -page;
        assertAllThrow(UcxException.class,
            () -> context.memoryMap(new UcpMemMapParams().allocate().fixed().setAddress(aligned).setLength(page)));
        assertEquals(pattern(2 * page, 1), inUse);
    }

    @Test
    public void heapBuffersAreRefusedWhereJucxDoesNotLook() throws Exception {
        ByteBuffer heap = ByteBuffer.allocate(64);
        assertAllThrow(UcxException.class,
            () -> endpoint.sendStreamNonBlocking(heap, null),
            () -> endpoint.recvStreamNonBlocking(heap, 0, null));
    }

    @Test
    public void nullsThrow() throws Exception {
        assertAllThrow(RuntimeException.class,
            () -> new UcpContext(null),
            () -> context.newWorker(null),
            () -> context.memoryMap(null),
            () -> context.registerMemory(null),
            () -> client.newEndpoint(null),
            () -> client.newEndpoint(new UcpEndpointParams().setUcpAddress(null)),
            () -> client.newEndpoint(new UcpEndpointParams().setSocketAddress(null)),
            () -> client.newListener(null),
            () -> client.cancelRequest(null),
            () -> client.recvTaggedNonBlocking(null, null),
            () -> client.recvTaggedNonBlocking(null, null, 1, EXACT, null),
            () -> client.recvTaggedMessageNonBlocking(zeros(8), null, null),
            () -> endpoint.sendTaggedNonBlocking(null, null),
            () -> endpoint.unpackRemoteKey(null),
            () -> endpoint.putNonBlocking(zeros(8), memory.getAddress(), null, null),
            () -> getAddress(null));
    }

    @Test
    public void anEndpointNeedsARealDestination() throws Exception {
        ByteBuffer address = server.getAddress();
        assertAllThrow(UcxException.class,
            () -> client.newEndpoint(new UcpEndpointParams()),
            () -> client.newEndpoint(new UcpEndpointParams().setUcpAddress(zeros(0))),
            () -> client.newEndpoint(new UcpEndpointParams().setUcpAddress(zeros(address.capacity()))),
            () -> client.newEndpoint(new UcpEndpointParams().setUcpAddress(part(address, 0, address.capacity() / 2))),
            () -> client.newEndpoint(new UcpEndpointParams().setSocketAddress(InetSocketAddress.createUnresolved("", 1))));
    }

    @Test
    public void bytesThatAreNoKeyAreRefused() throws Exception {
        ByteBuffer packed = memory.getRemoteKeyBuffer();
        assertAllThrow(UcxException.class,
            () -> endpoint.unpackRemoteKey(zeros(0)),
            () -> endpoint.unpackRemoteKey(part(packed, 0, packed.capacity() - 1)),
            () -> endpoint.unpackRemoteKey(pattern(packed.capacity(), 1)));
    }

    @Test
    public void anAccessOutsideTheMemoryFailsAndTouchesNothing() throws Exception {
        long start = memory.getAddress();
        for (long address : new long[] {start - 1, start + 93, start + 100, 0, -4, Long.MAX_VALUE}) {
            ByteBuffer buffer = pattern(8, 1);
            assertTrue(outcomeOf(() -> endpoint.putNonBlocking(buffer, address, key, null)) < 0);
            assertTrue(outcomeOf(() -> endpoint.getNonBlocking(address, key, buffer, null)) < 0);
            assertEquals(pattern(8, 1), buffer);
        }
        assertCarries(endpoint, server);
        assertEquals(zeros(300), target);
    }

    @Test
    public void activeMessagesKeepToTheirLimits() throws Exception {
        int tooLong = (int) client.getMaxAmHeaderSize() + 1;
        assertAllThrow(UcxException.class,
            () -> endpoint.sendAmNonBlocking(1, getAddress(zeros(tooLong)), tooLong, 0, 0, 0, null),
            () -> endpoint.sendAmNonBlocking(-1, 0, 0, 0, 0, 0, null),
            () -> endpoint.sendAmNonBlocking(1 << 16, 0, 0, 0, 0, 0, null),
            () -> server.setAmRecvHandler(-1, new Inbox(UCS_OK)),
            () -> server.setAmRecvHandler(1 << 16, new Inbox(UCS_OK)),
            () -> server.recvAmDataNonBlocking(12_345, getAddress(zeros(8)), 8, null, UCS_MEMORY_TYPE_HOST));
    }
}
