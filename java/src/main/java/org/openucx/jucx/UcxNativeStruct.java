package org.openucx.jucx;

/** An object with an id. In rucx the id is a serial number, and no address. */
public abstract class UcxNativeStruct {
    private Long id;

    /** It outlasts a close, so that a closed object can still be found in a map. */
    private Long firstId;

    /** Returns the id, or null once the object is closed or has ended. */
    public Long getNativeId() {
        return id;
    }

    /** Sets the id, which is null or not negative. */
    protected void setNativeId(Long nativeId) {
        if (nativeId != null && nativeId < 0) {
            throw new UcxException("An id cannot be negative, as " + nativeId + " is");
        }
        id = nativeId;
        if (firstId == null) {
            firstId = nativeId;
        }
    }

    @Override
    public boolean equals(Object other) {
        return other == this
            || other != null && other.getClass() == getClass() && firstId != null && firstId.equals(((UcxNativeStruct) other).firstId);
    }

    @Override
    public int hashCode() {
        return firstId == null ? System.identityHashCode(this) : firstId.hashCode();
    }
}
