package rucx.support;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotNull;

import java.io.BufferedReader;
import java.io.Closeable;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.openucx.jucx.ucp.UcpEndpointParams;

/** Another process. Its output is passed on, so that the checks of the whole run's log cover it. */
public final class Child implements Closeable {
    private static final Pattern TRAFFIC = Pattern.compile("rucx stats: link=(\\w+)");

    private final Process process;
    private final BufferedReader output;
    private final Set<String> links = new TreeSet<>();

    public Child(ProcessBuilder command) throws IOException {
        process = command.redirectErrorStream(true).start();
        output = new BufferedReader(new InputStreamReader(process.getInputStream(), StandardCharsets.UTF_8));
    }

    /** A JVM with the options of this one. */
    public static ProcessBuilder java(Class<?> main, String... arguments) {
        List<String> command = new ArrayList<>();
        command.add(System.getProperty("java.home") + "/bin/java");
        command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
        command.addAll(Arrays.asList("-cp", System.getProperty("java.class.path"), main.getName()));
        command.addAll(Arrays.asList(arguments));
        return new ProcessBuilder(command);
    }

    /** From its next line of the form "port 1234". */
    public UcpEndpointParams bySocket() throws IOException {
        return new UcpEndpointParams().setSocketAddress(new InetSocketAddress("127.0.0.1", Integer.parseInt(read("port"))));
    }

    /** From its next line of the form "address [1, 2, 3]". */
    public UcpEndpointParams byAddress() throws IOException {
        String[] numbers = read("address").replaceAll("[^-0-9,]", "").split(",");
        ByteBuffer address = ByteBuffer.allocateDirect(numbers.length);
        for (int index = 0; index < numbers.length; index++) {
            address.put(index, (byte) Integer.parseInt(numbers[index]));
        }
        return new UcpEndpointParams().setUcpAddress(address);
    }

    private String read(String word) throws IOException {
        for (;;) {
            String line = nextLine();
            assertNotNull("the process ended before it said " + word, line);
            if (line.startsWith(word + " ")) {
                return line.substring(word.length() + 1);
            }
        }
    }

    public boolean hasEnded() {
        return !process.isAlive();
    }

    /** Waits for a clean exit, and gives the links that the statistics of its workers name. */
    public Set<String> finish() throws IOException, InterruptedException {
        while (nextLine() != null) {
            continue;
        }
        assertEquals("exit status", 0, process.waitFor());
        return links;
    }

    public void kill() throws InterruptedException {
        process.destroyForcibly().waitFor();
    }

    @Override
    public void close() {
        process.destroyForcibly();
    }

    private String nextLine() throws IOException {
        String line = output.readLine();
        if (line != null) {
            System.out.println(line);
            for (Matcher traffic = TRAFFIC.matcher(line); traffic.find(); ) {
                links.add(traffic.group(1));
            }
        }
        return line;
    }
}
