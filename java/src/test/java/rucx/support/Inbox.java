package rucx.support;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.openucx.jucx.ucp.UcpAmData;
import org.openucx.jucx.ucp.UcpAmRecvCallback;
import org.openucx.jucx.ucp.UcpEndpoint;

/** A handler of active messages that records each, and gives one answer to all. */
public final class Inbox implements UcpAmRecvCallback {
    public static final class Message {
        public ByteBuffer header;
        /** A copy, or null if the data is to be fetched. */
        public ByteBuffer bytes;
        public UcpAmData data;
        public UcpEndpoint reply;
    }

    public final List<Message> messages = new CopyOnWriteArrayList<>();
    private final int answer;

    public Inbox(int answer) {
        this.answer = answer;
    }

    public boolean any() {
        return !messages.isEmpty();
    }

    public Message first() {
        return messages.get(0);
    }

    @Override
    public int onReceive(long headerAddress, long headerSize, UcpAmData data, UcpEndpoint reply) {
        Message message = new Message();
        message.header = Bytes.copyAt(headerAddress, headerSize);
        message.bytes = data.isDataValid() ? Bytes.copyAt(data.getDataAddress(), data.getLength()) : null;
        message.data = data;
        message.reply = reply;
        messages.add(message);
        return answer;
    }
}
