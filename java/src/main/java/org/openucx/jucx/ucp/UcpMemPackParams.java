package org.openucx.jucx.ucp;

import org.openucx.jucx.UcxParams;

/** Settings for packing a memory handle. No public method takes them. */
public class UcpMemPackParams extends UcxParams {
    @Override
    public UcpMemPackParams clear() {
        super.clear();
        return this;
    }

    /** Has no effect. */
    public UcpMemPackParams exported() {
        return this;
    }
}
