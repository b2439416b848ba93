package org.openucx.jucx.ucp;

/** What follows an operation that the jar has started for itself. It runs under the worker's lock. */
interface Step {
    void ended(int status, String detail);
}
