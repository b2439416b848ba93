package rucx.compatible;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotEquals;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;
import static org.openucx.jucx.UcxUtils.getAddress;
import static org.openucx.jucx.ucs.UcsConstants.MEMORY_TYPE.UCS_MEMORY_TYPE_HOST;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_ERR_NO_DEVICE;
import static rucx.support.Bytes.joined;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.HashSet;
import java.util.Set;
import org.junit.Test;
import org.openucx.jucx.UcxException;
import org.openucx.jucx.UcxUtils;
import org.openucx.jucx.ucp.UcpContext;
import org.openucx.jucx.ucp.UcpEndpointParams;
import org.openucx.jucx.ucp.UcpWorker;
import org.openucx.jucx.ucp.UcpWorkerParams;
import org.openucx.jucx.ucs.UcsConstants;
import rucx.support.Losses;
import rucx.support.WorkerTest;

public class ContextTest extends WorkerTest {
    @Test
    public void hostMemoryIsSupported() {
        assertTrue(UcsConstants.MEMORY_TYPE.isMemTypeSupported(context.getMemoryTypesMask(), UCS_MEMORY_TYPE_HOST));
    }

    @Test
    public void closingClearsTheNativeIdButNotTheHash() {
        UcpContext other = new UcpContext(allFeatures());
        UcpWorker worker = other.newWorker(new UcpWorkerParams());
        Set<Object> known = new HashSet<>(Arrays.asList(context, other, client, worker));
        assertEquals(4, known.size());
        worker.close();
        other.close();
        assertNull(worker.getNativeId());
        assertNull(other.getNativeId());
        assertTrue(known.contains(worker) && known.contains(other));
    }

    @Test
    public void aLinkThatDoesNotExistIsNoDevice() {
        UcxException failure = assertThrows(UcxException.class, () -> new UcpContext(allFeatures().setConfig("TLS", "pigeon")));
        assertEquals(UCS_ERR_NO_DEVICE, failure.getStatus());
    }

    @Test
    public void anUnknownKeyOfTheConfigurationDoesNoHarm() throws Exception {
        UcpWorker worker = newWorker(closeLater(new UcpContext(allFeatures().setConfig("NO_SUCH_KEY", "1"))));
        assertCarries(connect(worker, server), server);
    }

    @Test
    public void hintsChangeNothing() throws Exception {
        UcpContext hinted = closeLater(new UcpContext(allFeatures().setEstimatedNumEps(1000).setTagSenderMask(0xffff)));
        UcpWorker worker = newWorker(hinted, new UcpWorkerParams().setCpu(0).setUserData(zeros(8)).requestWakeupRX().requestWakeupTX());
        assertCarries(connect(worker, server), server);
    }

    @Test
    public void anIdleWorkerReportsNoProgress() throws Exception {
        assertEquals(0, client.progress());
    }

    @Test
    public void eachWorkerHasItsOwnAddress() {
        assertTrue(client.getAddress().isDirect());
        assertNotEquals(client.getAddress(), server.getAddress());
    }

    @Test
    public void bytesAfterAnAddressAreIgnored() throws Exception {
        UcpEndpointParams padded = new UcpEndpointParams().setUcpAddress(joined(server.getAddress(), pattern(300, 1)));
        assertCarries(client.newEndpoint(padded.setErrorHandler(new Losses())), server);
    }

    @Test
    public void aBuffersAddressIsThatOfItsPosition() {
        ByteBuffer buffer = pattern(64, 1);
        long start = getAddress(buffer);
        buffer.position(10);
        assertEquals(start + 10, getAddress(buffer));
        assertEquals(buffer, UcxUtils.getByteBufferView(start + 10, 54));
    }
}
