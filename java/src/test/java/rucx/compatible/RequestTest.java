package rucx.compatible;

import static java.util.Collections.singletonList;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNotNull;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertSame;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_ERR_CANCELED;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_OK;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.Test;
import org.openucx.jucx.UcxCallback;
import org.openucx.jucx.UcxException;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpRequest;
import rucx.support.Background;
import rucx.support.Endings;
import rucx.support.WorkerTest;

public class RequestTest extends WorkerTest {
    @Test
    public void aCallbackRunsOnceAndSeesItsRequestComplete() throws Exception {
        UcpEndpoint endpoint = connect(client, server);
        for (int size : new int[] {8, LONG}) {
            Endings ofReceive = new Endings();
            Endings ofSend = new Endings();
            UcpRequest received = server.recvTaggedNonBlocking(zeros(LONG), 9, EXACT, ofReceive);
            UcpRequest sent = endpoint.sendTaggedNonBlocking(zeros(size), 9, ofSend);
            succeed(sent, received);
            assertCarries(endpoint, server);
            assertEquals(singletonList(UCS_OK), ofReceive.statuses);
            assertEquals(singletonList(UCS_OK), ofSend.statuses);
            assertSame(received, ofReceive.request);
            assertSame(sent, ofSend.request);
            assertEquals(size, ofReceive.size);
            assertEquals(9, ofReceive.tag);
        }
    }

    @Test
    public void aRequestThatEndsAtOnceHasRunItsCallbackOnReturn() throws Exception {
        UcpEndpoint endpoint = connect(client, server);
        assertCarries(endpoint, server);
        Endings ofSend = new Endings();
        UcpRequest sent = endpoint.sendTaggedNonBlocking(zeros(8), 1, ofSend);
        assertEquals(sent.isCompleted(), ofSend.any());
        assertCarries(endpoint, server);
        Endings ofReceive = new Endings();
        assertTrue(server.recvTaggedNonBlocking(zeros(8), 1, EXACT, ofReceive).isCompleted());
        assertEquals(singletonList(UCS_OK), ofReceive.statuses);
    }

    @Test
    public void aRequestHasANativeIdOnlyUntilItEnds() throws Exception {
        UcpRequest received = server.recvTaggedNonBlocking(zeros(8), null);
        assertNotNull(received.getNativeId());
        succeed(connect(client, server).sendTaggedNonBlocking(zeros(8), null), received);
        assertNull(received.getNativeId());
        assertThrows(UcxException.class, () -> server.cancelRequest(received));
    }

    @Test
    public void aCancelledReceiveTakesNoMessage() throws Exception {
        Endings endings = new Endings();
        ByteBuffer untouched = zeros(8);
        UcpRequest cancelled = server.recvTaggedNonBlocking(untouched, 1, EXACT, endings);
        UcpRequest next = server.recvTaggedNonBlocking(zeros(8), 1, EXACT, null);
        server.cancelRequest(cancelled);
        assertEquals(UCS_ERR_CANCELED, statusOf(cancelled));
        succeed(connect(client, server).sendTaggedNonBlocking(pattern(8, 1), 1, null), next);
        assertEquals(singletonList(UCS_ERR_CANCELED), endings.statuses);
        assertFalse(endings.message.isEmpty());
        assertEquals(zeros(8), untouched);
    }

    @Test
    public void cancellingASendDoesNotStopIt() throws Exception {
        ByteBuffer data = pattern(LONG, 1);
        ByteBuffer buffer = zeros(LONG);
        UcpRequest sent = connect(client, server).sendTaggedNonBlocking(data, 1, null);
        client.cancelRequest(sent);
        succeed(sent, server.recvTaggedNonBlocking(buffer, null));
        assertEquals(data, buffer);
    }

    @Test
    public void aCallbackStartsTheNextOperation() throws Exception {
        AtomicInteger left = new AtomicInteger(100);
        ByteBuffer buffer = zeros(8);
        server.recvTaggedNonBlocking(buffer, new UcxCallback() {
            @Override
            public void onSuccess(UcpRequest request) {
                if (left.decrementAndGet() > 0) {
                    server.recvTaggedNonBlocking(buffer, this);
                }
            }
        });
        UcpEndpoint endpoint = connect(client, server);
        for (int index = 1; index <= 100; index++) {
            endpoint.sendTaggedNonBlocking(pattern(8, index), null);
        }
        progressUntil(() -> left.get() == 0);
        assertEquals(pattern(8, 100), buffer);
    }

    @Test
    public void progressRequestReturnsWhenItsRequestEnds() throws Exception {
        closeLater(Background.polling(server));
        ByteBuffer data = pattern(LONG, 1);
        UcpRequest sent = connect(server, client).sendTaggedNonBlocking(data, null);
        ByteBuffer buffer = zeros(LONG);
        client.progressRequest(client.recvTaggedNonBlocking(buffer, null));
        assertEquals(data, buffer);
        succeed(sent);
    }

    @Test
    public void progressCountsTheCallThatEndsARequest() throws Exception {
        UcpEndpoint endpoint = connect(client, server);
        assertCarries(endpoint, server);
        UcpRequest received = server.recvTaggedNonBlocking(zeros(8), null);
        client.progressRequest(endpoint.sendTaggedNonBlocking(zeros(8), null));
        AtomicInteger last = new AtomicInteger();
        waitUntil(() -> {
            client.progress();
            last.set(server.progress());
            return received.isCompleted();
        });
        assertTrue(last.get() > 0);
    }

    @Test
    public void callbacksRunOnTheThreadThatMakesProgress() throws Exception {
        Endings endings = new Endings();
        server.recvTaggedNonBlocking(zeros(8), endings);
        Background progress = closeLater(Background.polling(server));
        client.progressRequest(connect(client, server).sendTaggedNonBlocking(zeros(8), null));
        waitUntil(() -> client.progress() >= 0 && endings.any());
        assertSame(progress.thread, endings.thread);
    }

    @Test
    public void threadsShareAWorkerWithoutLosingAMessage() throws Exception {
        UcpEndpoint endpoint = connect(client, server);
        List<Background> threads = new ArrayList<>();
        for (int index = 0; index < 4; index++) {
            long tag = index;
            ByteBuffer data = zeros(8);
            ByteBuffer buffer = zeros(8);
            threads.add(closeLater(Background.repeating(() -> {
                data.putLong(0, data.getLong(0) + tag + 1);
                succeed(server.recvTaggedNonBlocking(buffer, tag, EXACT, null), endpoint.sendTaggedNonBlocking(data, tag, null));
                assertEquals(data, buffer);
            })));
        }
        for (Background thread : threads) {
            thread.awaitSteps(100);
        }
        threads.forEach(Background::close);
        assertNull(server.tagProbeNonBlocking(0, 0, false));
    }
}
