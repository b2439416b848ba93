package rucx.own;

import static java.util.Collections.singleton;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;

import java.io.DataInputStream;
import java.io.File;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.HashSet;
import java.util.Set;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import org.junit.Test;
import org.openucx.jucx.ucp.UcpContext;
import org.openucx.jucx.ucp.UcpEndpoint;
import rucx.support.Child;
import rucx.support.EchoServer;
import rucx.support.Losses;
import rucx.support.WorkerTest;

public class JarTest extends WorkerTest {
    @Test
    public void everyClassFileIsForJava8() throws Exception {
        Set<Integer> versions = new HashSet<>();
        try (JarFile jar = new JarFile(new File(UcpContext.class.getProtectionDomain().getCodeSource().getLocation().toURI()))) {
            for (JarEntry entry : Collections.list(jar.entries())) {
                if (entry.getName().endsWith(".class")) {
                    versions.add((int) new DataInputStream(jar.getInputStream(entry)).readLong());
                }
            }
        }
        assertEquals(singleton(52), versions);
    }

    @Test
    public void anotherJvmTakesItsLinkFromTheConfigurationAndLeavesNoFile() throws Exception {
        String link = System.getenv("RUCX_TLS");
        Path temporary = Files.createTempDirectory("rucx");
        ProcessBuilder command = Child.java(EchoServer.class, "TLS", link);
        command.command().add(1, "-Djava.io.tmpdir=" + temporary);
        command.environment().put("RUCX_TLS", link.equals("shm") ? "tcp" : "shm");
        Child peer = closeLater(new Child(command));
        UcpEndpoint endpoint = client.newEndpoint(new Losses().watch(peer.bySocket()));
        ByteBuffer echo = zeros(LONG);
        succeed(endpoint.sendTaggedNonBlocking(pattern(LONG, 1), EchoServer.ECHO, null), client.recvTaggedNonBlocking(echo, null));
        assertEquals(pattern(LONG, 1), echo);
        endpoint.sendTaggedNonBlocking(zeros(0), EchoServer.ECHO, null);
        progressUntil(peer::hasEnded);
        assertEquals(singleton(link), peer.finish());
        assertArrayEquals(new String[0], temporary.toFile().list());
        Files.delete(temporary);
    }
}
