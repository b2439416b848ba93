package rucx.support;

import java.io.Closeable;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.function.ThrowingRunnable;
import org.openucx.jucx.ucp.UcpWorker;

/** A thread that repeats a step until it is closed or the step throws. */
public final class Background implements Closeable {
    public final Thread thread;
    private final AtomicLong steps = new AtomicLong();
    private final Runnable wake;
    private volatile boolean isStopped;
    private volatile Throwable thrown;

    private Background(ThrowingRunnable step, Runnable wake) {
        this.wake = wake;
        thread = new Thread(() -> {
            try {
                for (; !isStopped; steps.incrementAndGet()) {
                    step.run();
                    Thread.yield();
                }
            } catch (Throwable failure) {
                thrown = failure;
            }
        });
        thread.setDaemon(true);
        thread.start();
    }

    public static Background repeating(ThrowingRunnable step) {
        return new Background(step, () -> { });
    }

    public static Background polling(UcpWorker worker) {
        return repeating(worker::progress);
    }

    /** The usual progress thread of a JUCX program. */
    public static Background sleeping(UcpWorker worker) {
        return waking(worker, () -> {
            if (worker.progress() == 0) {
                worker.waitForEvents();
            }
        });
    }

    /** For a step that may be waiting for the worker's events when the thread is closed. */
    public static Background waking(UcpWorker worker, ThrowingRunnable step) {
        return new Background(step, worker::signal);
    }

    /** Returns once the thread has made that many more steps, or has ended. */
    public Background awaitSteps(int count) {
        for (long goal = steps.get() + count; steps.get() < goal && thread.isAlive(); ) {
            Thread.yield();
        }
        return this;
    }

    public boolean isIn(String method) {
        return Arrays.stream(thread.getStackTrace()).anyMatch(frame -> frame.getMethodName().equals(method));
    }

    /** Waits for the step to throw, and takes what it threw. */
    public Throwable awaitFailure() throws InterruptedException {
        thread.join();
        Throwable failure = thrown;
        thrown = null;
        return failure;
    }

    /** Fails the test with anything that was thrown and not taken. */
    @Override
    public void close() {
        isStopped = true;
        try {
            if (thread.isAlive()) {
                wake.run();
            }
            thread.join();
        } catch (InterruptedException timeLimit) {
            throw new AssertionError("the thread is stuck in " + thread.getStackTrace()[0], timeLimit);
        }
        if (thrown != null) {
            throw new AssertionError("the thread threw " + thrown, thrown);
        }
    }
}
