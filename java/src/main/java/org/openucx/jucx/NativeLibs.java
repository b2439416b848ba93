package org.openucx.jucx;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;

/** Loads the native library that the jar carries. The classes that need it do so by themselves. */
public class NativeLibs {
    private static final String FILE = "librucx_java.so";

    /** Why it could not be loaded, or null. */
    private static final String FAILURE = tryToLoad();

    /** Throws an {@link UnsatisfiedLinkError} unless the library is loaded. */
    public static void load() {
        if (FAILURE != null) {
            throw new UnsatisfiedLinkError(FAILURE);
        }
    }

    private static String tryToLoad() {
        String platform = System.getProperty("os.name") + "-" + System.getProperty("os.arch");
        try (InputStream library = NativeLibs.class.getResourceAsStream("/org/rucx/jucx/" + platform + "/" + FILE)) {
            if (library == null) {
                return "This rucx jar has no library for " + platform + "; run `make java` on such a host";
            }
            unpackAndLoad(library);
            return null;
        } catch (IOException | UnsatisfiedLinkError cause) {
            return "rucx cannot load its library by way of " + System.getProperty("java.io.tmpdir")
                + ", which must be writable and not mounted noexec (-Djava.io.tmpdir=DIR names another): " + cause;
        }
    }

    /** No other user can enter the directory to swap the file, and a loaded library needs no name. */
    private static void unpackAndLoad(InputStream library) throws IOException {
        Path directory = Files.createTempDirectory("rucx").toAbsolutePath();
        Path file = directory.resolve(FILE);
        try {
            Files.copy(library, file);
            System.load(file.toString());
        } finally {
            Files.deleteIfExists(file);
            Files.delete(directory);
        }
    }
}
