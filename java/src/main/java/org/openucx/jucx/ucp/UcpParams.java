package org.openucx.jucx.ucp;

import java.util.LinkedHashMap;
import java.util.Map;

import org.openucx.jucx.UcxParams;

/** Settings for a {@link UcpContext}. */
public class UcpParams extends UcxParams {
    private Map<String, String> config = new LinkedHashMap<>();

    @Override
    public UcpParams clear() {
        super.clear();
        config = new LinkedHashMap<>();
        return this;
    }

    /** Has no effect: matching needs no hint. */
    public UcpParams setTagSenderMask(long tagSenderMask) {
        return this;
    }

    /** Has no effect: any thread may call any worker. */
    public UcpParams setMtWorkersShared(boolean mtWorkersShared) {
        return this;
    }

    /** Has no effect. */
    public UcpParams setEstimatedNumEps(long estimatedNumEps) {
        return this;
    }

    /** Has no effect: tagged messages are always available. */
    public UcpParams requestTagFeature() {
        return this;
    }

    /** Has no effect: active messages are always available. */
    public UcpParams requestAmFeature() {
        return this;
    }

    /** Has no effect: puts and gets are always available. */
    public UcpParams requestRmaFeature() {
        return this;
    }

    /** Has no effect: JUCX has no atomic operations. */
    public UcpParams requestAtomic32BitFeature() {
        return this;
    }

    /** Has no effect: JUCX has no atomic operations. */
    public UcpParams requestAtomic64BitFeature() {
        return this;
    }

    /** Has no effect: waiting is always available. */
    public UcpParams requestWakeupFeature() {
        return this;
    }

    /** Has no effect: streams are always available. */
    public UcpParams requestStreamFeature() {
        return this;
    }

    /** Has no effect: the calls that export and import memory throw. */
    public UcpParams requestExportedMemFeature() {
        return this;
    }

    /** Sets a parameter by UCX's name without its prefix, such as TLS, or by rucx's, such as secret_file. */
    public UcpParams setConfig(String key, String value) {
        config.put(key, value);
        return this;
    }

    /** Returns what {@link Native#translateConfig} takes. */
    String configList() {
        StringBuilder list = new StringBuilder();
        config.forEach((key, value) -> {
            if (key == null || value == null || (key + value).contains("\0")) {
                throw Status.invalid("setConfig was given null or a NUL for the key " + key);
            }
            list.append(key).append('\0').append(value).append('\0');
        });
        return list.toString();
    }
}
