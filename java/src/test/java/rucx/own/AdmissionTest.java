package rucx.own;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.File;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.UUID;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;
import org.openucx.jucx.UcxException;
import org.openucx.jucx.ucp.UcpContext;
import org.openucx.jucx.ucp.UcpListener;
import org.openucx.jucx.ucp.UcpListenerParams;
import org.openucx.jucx.ucp.UcpWorker;
import rucx.support.Losses;
import rucx.support.WorkerTest;

public class AdmissionTest extends WorkerTest {
    @Rule public final TemporaryFolder folder = new TemporaryFolder();

    private UcpContext withNewSecret() throws IOException {
        // Unlike the folder's own files, this is private.
        Path file = Files.createTempFile(folder.getRoot().toPath(), "secret", null);
        Files.write(file, UUID.randomUUID().toString().getBytes(StandardCharsets.US_ASCII));
        return closeLater(new UcpContext(allFeatures().setConfig("secret_file", file.toString())));
    }

    @Test
    public void listeningBeyondLoopbackWithNoSecretNamesTheParameter() {
        UcpListenerParams everywhere = new UcpListenerParams().setSockAddr(new InetSocketAddress("0.0.0.0", 0));
        UcxException refusal = assertThrows(UcxException.class, () -> server.newListener(everywhere.setConnectionHandler(callers::add)));
        assertTrue(refusal.getMessage(), refusal.getMessage().contains("RUCX_SECRET_FILE"));
    }

    @Test
    public void onlyACallerWithTheSecretReachesTheHandler() throws Exception {
        UcpContext trusted = withNewSecret();
        UcpWorker guarded = newWorker(trusted);
        UcpListener listener = listen(guarded);
        for (UcpWorker stranger : Arrays.asList(client, newWorker(withNewSecret()))) {
            Losses losses = new Losses();
            stranger.newEndpoint(losses.watch(to(listener)));
            progressUntil(losses::any);
            assertTrue(losses.message, losses.message.contains("secret"));
        }
        assertTrue(callers.isEmpty());
        assertCarries(dial(newWorker(trusted), listener, guarded).dialled, guarded);
    }

    @Test
    public void aSecretFileThatIsMissingIsNamed() {
        String missing = new File(folder.getRoot(), "missing").toString();
        UcxException refusal = assertThrows(UcxException.class,
            () -> listen(newWorker(closeLater(new UcpContext(allFeatures().setConfig("secret_file", missing))))));
        assertTrue(refusal.getMessage(), refusal.getMessage().contains(missing));
    }

    @Test
    public void aCallerComesFromItsChosenLocalAddress() throws Exception {
        InetSocketAddress local = new InetSocketAddress("127.0.0.2", 0);
        client.newEndpoint(new Losses().watch(to(listen(server)).setLocalSocketAddress(local)));
        assertEquals(local.getAddress(), nextCaller().getClientAddress().getAddress());
    }
}
