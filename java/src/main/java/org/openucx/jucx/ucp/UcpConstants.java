package org.openucx.jucx.ucp;

/** UCX's flags. They are not final, because JUCX's are not. */
public class UcpConstants {
    // Who may do what with mapped memory.
    public static long UCP_MEM_MAP_PROT_LOCAL_READ = 1L << 0;
    public static long UCP_MEM_MAP_PROT_LOCAL_WRITE = 1L << 1;
    public static long UCP_MEM_MAP_PROT_REMOTE_READ = 1L << 8;
    public static long UCP_MEM_MAP_PROT_REMOTE_WRITE = 1L << 9;

    // A stream's receive ends only when its buffer is full.
    public static long UCP_STREAM_RECV_FLAG_WAITALL = 1L << 0;

    // An active message's data is here and may be kept, or is still with its sender.
    public static long UCP_AM_RECV_ATTR_FLAG_DATA = 1L << 16;
    public static long UCP_AM_RECV_ATTR_FLAG_RNDV = 1L << 17;

    // The handler needs an endpoint for its reply; the data goes with the header; the data waits to be fetched.
    public static long UCP_AM_SEND_FLAG_REPLY = 1L << 0;
    public static long UCP_AM_SEND_FLAG_EAGER = 1L << 1;
    public static long UCP_AM_SEND_FLAG_RNDV = 1L << 2;

    // A handler wants whole messages, and may keep their data. In rucx both always hold.
    public static long UCP_AM_FLAG_WHOLE_MSG = 1L << 0;
    public static long UCP_AM_FLAG_PERSISTENT_DATA = 1L << 1;
}
