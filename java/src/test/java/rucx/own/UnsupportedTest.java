package rucx.own;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;
import static org.openucx.jucx.UcxUtils.getAddress;
import static org.openucx.jucx.ucs.UcsConstants.MEMORY_TYPE.UCS_MEMORY_TYPE_CUDA;
import static org.openucx.jucx.ucs.UcsConstants.MEMORY_TYPE.UCS_MEMORY_TYPE_CUDA_MANAGED;
import static org.openucx.jucx.ucs.UcsConstants.MEMORY_TYPE.UCS_MEMORY_TYPE_HOST;
import static org.openucx.jucx.ucs.UcsConstants.MEMORY_TYPE.UCS_MEMORY_TYPE_ROCM;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_ERR_UNSUPPORTED;

import java.util.regex.Pattern;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;
import org.openucx.jucx.UcxException;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpMemMapParams;
import org.openucx.jucx.ucp.UcpWorkerParams;
import rucx.support.WorkerTest;

public class UnsupportedTest extends WorkerTest {
    private static void assertUnsupported(String name, ThrowingRunnable call) {
        UcxException refusal = assertThrows(UcxException.class, call);
        assertEquals(refusal.getMessage(), UCS_ERR_UNSUPPORTED, refusal.getStatus());
        assertTrue(refusal.getMessage(), Pattern.compile(name, Pattern.CASE_INSENSITIVE).matcher(refusal.getMessage()).find());
    }

    @Test
    public void gpuMemoryIsNotOfferedAndIsRefusedByName() {
        assertEquals(1L << UCS_MEMORY_TYPE_HOST, context.getMemoryTypesMask());
        UcpEndpoint endpoint = connect(client, server);
        long address = getAddress(zeros(8));
        for (int type : new int[] {UCS_MEMORY_TYPE_CUDA, UCS_MEMORY_TYPE_CUDA_MANAGED, UCS_MEMORY_TYPE_ROCM}) {
            assertUnsupported("memory", () -> context.memoryMap(new UcpMemMapParams().allocate().setLength(8).setMemoryType(type)));
            assertUnsupported("memory", () -> endpoint.sendTaggedNonBlocking(address, 8, 1, null, type));
            assertUnsupported("memory", () -> server.recvTaggedNonBlocking(address, 8, 1, EXACT, null, type));
            assertUnsupported("memory", () -> endpoint.sendStreamNonBlocking(address, 8, null, type));
            assertUnsupported("memory", () -> endpoint.recvStreamNonBlocking(address, 8, 0, null, type));
            assertUnsupported("memory", () -> endpoint.sendAmNonBlocking(1, 0, 0, address, 8, 0, null, type));
        }
    }

    @Test
    public void memoryIsNeitherExportedNorImported() {
        assertUnsupported("export", context.registerMemory(zeros(8))::getExportedMkeyBuffer);
        assertUnsupported("import|export", () -> context.importMemory(zeros(64)));
        assertUnsupported("export", () -> context.memoryMap(new UcpMemMapParams().setExportedMemh(getAddress(zeros(64)))));
    }

    @Test
    public void aWorkerTakesNoDescriptorOfTheCallers() {
        assertUnsupported("EventFD", () -> context.newWorker(new UcpWorkerParams().setEventFD(server.getEventFD())));
    }
}
