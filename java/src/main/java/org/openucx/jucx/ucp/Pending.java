package org.openucx.jucx.ucp;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** The requests that native code has yet to end, by slot. This is what keeps their buffers reachable. */
final class Pending {
    private static final int FIRST_SLOTS = 16;

    private UcpRequest[] requests = new UcpRequest[0];
    private int[] vacant = new int[0];
    private int vacancies;

    /** Returns the slot that the next {@link #add} will fill, so that nothing can fail between an operation's start and that. */
    int nextSlot() {
        if (vacancies == 0) {
            grow();
        }
        return vacant[vacancies - 1];
    }

    private void grow() {
        int old = requests.length;
        int[] longer = new int[Math.max(FIRST_SLOTS, 2 * old)];
        requests = Arrays.copyOf(requests, longer.length);
        vacant = longer;
        for (int slot = longer.length - 1; slot >= old; slot--) {
            vacant[vacancies++] = slot;
        }
    }

    void add(UcpRequest request) {
        request.slot = vacant[--vacancies];
        requests[request.slot] = request;
    }

    UcpRequest remove(int slot) {
        UcpRequest request = requests[slot];
        requests[slot] = null;
        vacant[vacancies++] = slot;
        return request;
    }

    boolean holds(UcpRequest request) {
        return request.slot < requests.length && requests[request.slot] == request;
    }

    List<UcpRequest> all() {
        List<UcpRequest> all = new ArrayList<>();
        for (UcpRequest request : requests) {
            if (request != null) {
                all.add(request);
            }
        }
        return all;
    }
}
