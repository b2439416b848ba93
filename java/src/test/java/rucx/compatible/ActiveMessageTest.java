package rucx.compatible;

import static java.util.Collections.singletonList;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;
import static org.openucx.jucx.UcxUtils.getAddress;
import static org.openucx.jucx.ucp.UcpConstants.UCP_AM_FLAG_PERSISTENT_DATA;
import static org.openucx.jucx.ucp.UcpConstants.UCP_AM_FLAG_WHOLE_MSG;
import static org.openucx.jucx.ucp.UcpConstants.UCP_AM_SEND_FLAG_EAGER;
import static org.openucx.jucx.ucp.UcpConstants.UCP_AM_SEND_FLAG_REPLY;
import static org.openucx.jucx.ucp.UcpConstants.UCP_AM_SEND_FLAG_RNDV;
import static org.openucx.jucx.ucs.UcsConstants.MEMORY_TYPE.UCS_MEMORY_TYPE_HOST;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_INPROGRESS;
import static org.openucx.jucx.ucs.UcsConstants.STATUS.UCS_OK;
import static rucx.support.Bytes.copyAt;

import java.nio.ByteBuffer;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.Before;
import org.junit.Test;
import org.openucx.jucx.UcxException;
import org.openucx.jucx.ucp.UcpAmData;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpRequest;
import org.openucx.jucx.ucp.UcpWorker;
import rucx.support.Connection;
import rucx.support.Endings;
import rucx.support.Inbox;
import rucx.support.WorkerTest;

public class ActiveMessageTest extends WorkerTest {
    private static final int ID = 5;

    private UcpEndpoint endpoint;

    @Before
    public void connectToServer() {
        endpoint = connect(client, server);
    }

    private static UcpRequest send(UcpEndpoint to, int id, ByteBuffer header, ByteBuffer data, long flags) {
        return to.sendAmNonBlocking(id, getAddress(header), header.remaining(), getAddress(data), data.remaining(), flags, null);
    }

    private static Inbox handle(UcpWorker worker, int id, int answer) {
        Inbox inbox = new Inbox(answer);
        worker.setAmRecvHandler(id, inbox, UCP_AM_FLAG_WHOLE_MSG | UCP_AM_FLAG_PERSISTENT_DATA);
        return inbox;
    }

    @Test
    public void eagerDataOfEverySizeComesWithItsHeader() throws Exception {
        for (int size : new int[] {0, 1, 100, 5000, 300_000}) {
            Inbox inbox = handle(server, ID, UCS_OK);
            succeed(send(endpoint, ID, pattern(12, size), pattern(size, 1), UCP_AM_SEND_FLAG_EAGER));
            progressUntil(inbox::any);
            assertEquals(pattern(12, size), inbox.first().header);
            assertEquals(pattern(size, 1), inbox.first().bytes);
        }
    }

    @Test
    public void headerAndDataMayBothBeAbsent() throws Exception {
        Inbox inbox = handle(server, ID, UCS_OK);
        succeed(endpoint.sendAmNonBlocking(ID, 0, 0, 0, 0, 0, null));
        progressUntil(inbox::any);
        assertEquals(0, inbox.first().header.remaining());
        assertEquals(0, inbox.first().data.getLength());
    }

    @Test
    public void theLongestHeaderFits() throws Exception {
        Inbox inbox = handle(server, ID, UCS_OK);
        ByteBuffer header = pattern((int) client.getMaxAmHeaderSize(), 1);
        succeed(send(endpoint, ID, header, zeros(8), UCP_AM_SEND_FLAG_EAGER));
        progressUntil(inbox::any);
        assertEquals(header, inbox.first().header);
    }

    @Test
    public void eachIdHasItsHandlerAndKeepsTheSendersOrder() throws Exception {
        Inbox[] inboxes = {handle(server, 0, UCS_OK), handle(server, 1000, UCS_OK)};
        for (int index = 0; index < 200; index++) {
            send(endpoint, index % 2 * 1000, pattern(8, index), zeros(8), 0);
        }
        progressUntil(() -> inboxes[0].messages.size() + inboxes[1].messages.size() == 200);
        for (int index = 0; index < 200; index++) {
            assertEquals(pattern(8, index), inboxes[index % 2].messages.get(index / 2).header);
        }
    }

    @Test
    public void aHandlerFetchesDataOnDemandAndEagerDataAlike() throws Exception {
        for (long flags : new long[] {UCP_AM_SEND_FLAG_RNDV, UCP_AM_SEND_FLAG_EAGER}) {
            ByteBuffer buffer = zeros(3000);
            Endings fetch = new Endings();
            AtomicBoolean wasThere = new AtomicBoolean();
            server.setAmRecvHandler(ID, (header, size, data, reply) -> {
                wasThere.set(data.isDataValid());
                data.receive(getAddress(buffer), fetch);
                return UCS_OK;
            }, UCP_AM_FLAG_WHOLE_MSG | UCP_AM_FLAG_PERSISTENT_DATA);
            succeed(send(endpoint, ID, zeros(0), pattern(3000, flags), flags));
            progressUntil(fetch::any);
            assertEquals(flags == UCP_AM_SEND_FLAG_EAGER, wasThere.get());
            assertEquals(singletonList(UCS_OK), fetch.statuses);
            assertEquals(3000, fetch.size);
            assertEquals(pattern(3000, flags), buffer);
        }
    }

    @Test
    public void longDataWaitsAtItsSenderUntilItIsFetched() throws Exception {
        Inbox inbox = handle(server, ID, UCS_INPROGRESS);
        ByteBuffer bytes = pattern(LONG, 1);
        UcpRequest sent = send(endpoint, ID, pattern(8, 2), bytes, 0);
        progressUntil(inbox::any);
        assertCarries(endpoint, server);
        UcpAmData data = inbox.first().data;
        assertFalse(sent.isCompleted());
        assertFalse(data.isDataValid());
        assertThrows(UcxException.class, data::getDataAddress);
        ByteBuffer buffer = zeros(LONG);
        succeed(server.recvAmDataNonBlocking(data.getDataHandle(), getAddress(buffer), data.getLength(), null, UCS_MEMORY_TYPE_HOST), sent);
        assertEquals(bytes, buffer);
    }

    @Test
    public void dataThatTheHandlerDropsEndsItsSend() throws Exception {
        Inbox inbox = handle(server, ID, UCS_OK);
        assertEquals(UCS_OK, statusOf(send(endpoint, ID, zeros(0), zeros(LONG), UCP_AM_SEND_FLAG_RNDV)));
        assertEquals(1, inbox.messages.size());
        assertCarries(endpoint, server);
    }

    @Test
    public void persistentDataStaysInPlaceUntilItIsClosed() throws Exception {
        Inbox inbox = handle(server, ID, UCS_INPROGRESS);
        int count = 300;
        for (int index = 0; index < count; index++) {
            send(endpoint, ID, zeros(0), pattern(1 + 7 * index, index), UCP_AM_SEND_FLAG_EAGER);
        }
        progressUntil(() -> inbox.messages.size() == count);
        for (int index = 0; index < count; index++) {
            try (UcpAmData data = inbox.messages.get(index).data) {
                assertTrue(data.canPersist());
                assertEquals(pattern(1 + 7 * index, index), copyAt(data.getDataAddress(), data.getLength()));
            }
        }
    }

    @Test
    public void theReplyEndpointLeadsBackAndIsTheSameEachTime() throws Exception {
        Inbox questions = handle(server, ID, UCS_OK);
        Inbox answers = handle(client, ID, UCS_OK);
        succeed(send(endpoint, ID, zeros(0), zeros(8), UCP_AM_SEND_FLAG_REPLY));
        succeed(send(endpoint, ID, zeros(0), zeros(8), UCP_AM_SEND_FLAG_REPLY));
        progressUntil(() -> questions.messages.size() == 2);
        assertEquals(questions.first().reply, questions.messages.get(1).reply);
        succeed(send(questions.first().reply, ID, zeros(0), pattern(8, 1), 0));
        progressUntil(answers::any);
        assertEquals(pattern(8, 1), answers.first().bytes);
    }

    @Test
    public void aCallersReplyEndpointEqualsTheAcceptedOne() throws Exception {
        Connection connection = dial();
        Inbox inbox = handle(server, ID, UCS_OK);
        succeed(send(connection.dialled, ID, zeros(0), zeros(8), UCP_AM_SEND_FLAG_REPLY));
        progressUntil(inbox::any);
        assertEquals(connection.accepted, inbox.first().reply);
    }

    @Test
    public void aRemovedHandlerIsNotCalled() throws Exception {
        Inbox removed = handle(server, ID, UCS_OK);
        Inbox other = handle(server, ID + 1, UCS_OK);
        server.removeAmRecvHandler(ID);
        succeed(send(endpoint, ID, zeros(0), zeros(8), 0), send(endpoint, ID + 1, zeros(0), zeros(8), 0));
        progressUntil(other::any);
        assertFalse(removed.any());
    }
}
