package org.openucx.jucx;

import org.openucx.jucx.ucs.UcsConstants.STATUS;

/** Settings for a new object, which copies what it needs of them. */
public abstract class UcxParams {
    /** For subclasses outside this jar. rucx's own do not use it. */
    protected long fieldMask;

    /** Forgets all settings. */
    public UcxParams clear() {
        fieldMask = 0;
        return this;
    }

    /** Throws a {@link UcxException} unless the two are equally long. */
    public static void checkArraySizes(long[] array1, long[] array2) {
        if (array1.length != array2.length) {
            throw new UcxException("One array has " + array1.length + " elements, and the other " + array2.length,
                STATUS.UCS_ERR_INVALID_PARAM);
        }
    }
}
