package rucx.compatible;

import static java.util.Collections.singletonList;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;
import static org.openucx.jucx.UcxUtils.getAddress;
import static org.openucx.jucx.ucs.UcsConstants.MEMORY_TYPE.UCS_MEMORY_TYPE_HOST;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_OK;
import static rucx.support.Bytes.copyAt;
import static rucx.support.Bytes.joined;
import static rucx.support.Bytes.part;

import java.nio.ByteBuffer;
import java.util.Arrays;
import org.junit.Before;
import org.junit.Test;
import org.openucx.jucx.UcxException;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpMemMapParams;
import org.openucx.jucx.ucp.UcpMemory;
import org.openucx.jucx.ucp.UcpRemoteKey;
import org.openucx.jucx.ucp.UcpRequestParams;
import org.openucx.jucx.ucp.UcpWorker;
import rucx.support.Endings;
import rucx.support.WorkerTest;

public class MemoryTest extends WorkerTest {
    private UcpEndpoint endpoint;

    @Before
    public void connectToServer() {
        endpoint = connect(client, server);
    }

    private UcpMemory register(ByteBuffer buffer) {
        return closeLater(context.registerMemory(buffer));
    }

    private UcpRemoteKey keyOf(UcpMemory memory) {
        return closeLater(endpoint.unpackRemoteKey(memory.getRemoteKeyBuffer()));
    }

    @Test
    public void registeringCoversPositionToLimit() {
        ByteBuffer buffer = zeros(1000);
        buffer.limit(900).position(100);
        UcpMemory memory = register(buffer);
        assertEquals(getAddress(buffer), memory.getAddress());
        assertEquals(800, memory.getLength());
        assertEquals(UCS_MEMORY_TYPE_HOST, memory.getMemType());
        memory.deregister();
        assertNull(memory.getNativeId());
    }

    @Test
    public void aFlushedPutIsAtItsAddressAndNowhereElse() throws Exception {
        for (int size : new int[] {1, 8, 5000, LONG}) {
            ByteBuffer target = zeros(size + 30);
            UcpMemory memory = register(target);
            ByteBuffer data = pattern(size, size);
            Endings endings = new Endings();
            succeed(endpoint.putNonBlocking(data, memory.getAddress() + 13, keyOf(memory), endings), endpoint.flushNonBlocking(null));
            assertEquals(singletonList(UCS_OK), endings.statuses);
            assertEquals(joined(zeros(13), data, zeros(17)), target);
        }
    }

    @Test
    public void aGetReadsFromItsAddress() throws Exception {
        ByteBuffer source = pattern(LONG + 13, 1);
        UcpMemory memory = register(source);
        UcpRemoteKey key = keyOf(memory);
        for (int size : new int[] {1, 8, 5000, LONG}) {
            ByteBuffer buffer = zeros(size);
            succeed(endpoint.getNonBlocking(memory.getAddress() + 13, key, buffer, null));
            assertEquals(part(source, 13, size), buffer);
        }
    }

    @Test
    public void aWorkersFlushCompletesImplicitPuts() throws Exception {
        ByteBuffer data = pattern(100_000, 1);
        ByteBuffer target = zeros(100_000);
        UcpMemory memory = register(target);
        UcpRemoteKey key = keyOf(memory);
        for (int at = 0; at < 100_000; at += 1000) {
            endpoint.putNonBlockingImplicit(part(data, at, 500), memory.getAddress() + at, key);
            endpoint.putNonBlockingImplicit(getAddress(data) + at + 500, 500, memory.getAddress() + at + 500, key);
        }
        Endings endings = new Endings();
        succeed(client.flushNonBlocking(endings));
        assertEquals(singletonList(UCS_OK), endings.statuses);
        assertEquals(data, target);
    }

    @Test
    public void anEndpointsFlushCompletesImplicitGets() throws Exception {
        ByteBuffer source = pattern(100_000, 1);
        ByteBuffer buffer = zeros(100_000);
        UcpMemory memory = register(source);
        UcpRemoteKey key = keyOf(memory);
        for (int at = 0; at < 100_000; at += 1000) {
            endpoint.getNonBlockingImplicit(memory.getAddress() + at, key, part(buffer, at, 500));
            endpoint.getNonBlockingImplicit(memory.getAddress() + at + 500, key, getAddress(buffer) + at + 500, 500);
        }
        succeed(endpoint.flushNonBlocking(null));
        assertEquals(source, buffer);
    }

    @Test
    public void allocatedMemoryIsReachedThroughItsKey() throws Exception {
        UcpMemory memory = closeLater(context.memoryMap(new UcpMemMapParams().allocate().setLength(10_000)));
        assertTrue(memory.getLength() >= 10_000);
        ByteBuffer data = pattern(10_000, 1);
        succeed(endpoint.putNonBlocking(data, memory.getAddress(), keyOf(memory), null), endpoint.flushNonBlocking(null));
        assertEquals(data, copyAt(memory.getAddress(), 10_000));
    }

    @Test
    public void memoryMappedByAddressServesAsEitherSide() throws Exception {
        ByteBuffer source = pattern(5000, 1);
        ByteBuffer buffer = zeros(5000);
        UcpMemory remote = closeLater(context.memoryMap(new UcpMemMapParams().setAddress(getAddress(source)).setLength(5000)));
        UcpRequestParams params = new UcpRequestParams().setMemoryHandle(register(buffer));
        succeed(endpoint.getNonBlocking(remote.getAddress(), keyOf(remote), getAddress(buffer), 5000, null, params));
        assertEquals(source, buffer);
    }

    @Test
    public void oneKeyServesAtEveryWorkerOfTheContextEvenALaterOne() throws Exception {
        ByteBuffer source = pattern(64, 1);
        UcpMemory memory = register(source);
        ByteBuffer packed = memory.getRemoteKeyBuffer();
        for (UcpWorker owner : Arrays.asList(server, newWorker(context))) {
            UcpEndpoint toOwner = connect(client, owner);
            ByteBuffer buffer = zeros(64);
            try (UcpRemoteKey key = toOwner.unpackRemoteKey(packed)) {
                succeed(toOwner.getNonBlocking(memory.getAddress(), key, buffer, null));
            }
            assertEquals(source, buffer);
        }
    }

    @Test
    public void aKeyIsUnpackedFromTheMiddleOfAMessage() throws Exception {
        ByteBuffer source = pattern(64, 1);
        UcpMemory memory = register(source);
        ByteBuffer message = joined(pattern(20, 2), memory.getRemoteKeyBuffer(), pattern(300, 3));
        message.position(20);
        UcpRemoteKey key = endpoint.unpackRemoteKey(message);
        assertEquals(20, message.position());
        ByteBuffer buffer = zeros(64);
        succeed(endpoint.getNonBlocking(memory.getAddress(), key, buffer, null));
        assertEquals(source, buffer);
        key.close();
        assertThrows(UcxException.class, () -> endpoint.getNonBlocking(memory.getAddress(), key, buffer, null));
    }

    @Test
    public void aFlushWithNothingToDoSucceeds() throws Exception {
        assertEquals(UCS_OK, statusOf(server.flushNonBlocking(null)));
        assertEquals(UCS_OK, statusOf(endpoint.flushNonBlocking(null)));
    }
}
