package org.rucx.jucx;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Field;
import java.nio.Buffer;
import java.nio.ByteBuffer;

import org.openucx.jucx.NativeLibs;
import org.openucx.jucx.UcxException;
import org.openucx.jucx.ucs.UcsConstants.STATUS;

/** Between direct buffers and addresses. It is public only because two packages need it. */
public final class DirectBuffers {
    /** From this release on, the JVM warns of each program that reads a field through Unsafe. */
    private static final double FIRST_RELEASE_TO_WARN = 24;

    /** Reads a buffer's base in one load, which JNI cannot. It is null where the JVM has no way. */
    private static final MethodHandle READ_BASE = findReader();

    static {
        NativeLibs.load();
    }

    private DirectBuffers() { }

    private static MethodHandle findReader() {
        try {
            if (Double.parseDouble(System.getProperty("java.specification.version")) >= FIRST_RELEASE_TO_WARN) {
                return null;
            }
            Class<?> type = Class.forName("sun.misc.Unsafe");
            Field instance = type.getDeclaredField("theUnsafe");
            instance.setAccessible(true);
            Object unsafe = instance.get(null);
            Object offset = type.getMethod("objectFieldOffset", Field.class).invoke(unsafe, Buffer.class.getDeclaredField("address"));
            MethodHandle read = MethodHandles.publicLookup()
                .findVirtual(type, "getLong", MethodType.methodType(long.class, Object.class, long.class));
            return MethodHandles.insertArguments(read.bindTo(unsafe), 1, offset);
        } catch (ReflectiveOperationException | RuntimeException unavailable) {
            return null;
        }
    }

    /** Returns the address of the buffer's byte 0, whatever its position. */
    public static long base(ByteBuffer buffer) {
        if (!buffer.isDirect()) {
            throw new UcxException("The buffer must be direct", STATUS.UCS_ERR_INVALID_PARAM);
        }
        if (READ_BASE == null) {
            return buffer.capacity() == 0 ? 0 : askForBase(buffer);
        }
        try {
            return (long) READ_BASE.invokeExact((Object) buffer);
        } catch (RuntimeException | Error unchecked) {
            throw unchecked;
        } catch (Throwable impossible) {
            throw new AssertionError(impossible);
        }
    }

    /** Returns a buffer over memory that it does not own. */
    public static ByteBuffer view(long address, long length) {
        if (length < 0 || length > Integer.MAX_VALUE || address == 0 && length > 0) {
            throw new UcxException("No ByteBuffer can show " + length + " bytes at address " + address, STATUS.UCS_ERR_INVALID_PARAM);
        }
        return wrap(address, (int) length);
    }

    private static native long askForBase(ByteBuffer buffer);

    private static native ByteBuffer wrap(long address, int length);
}
