/* Random accesses whose outcome does not depend on timing.
 *
 * For each epoch, the members' memory is cut into plots. A plot is an array of one element, which one
 * origin has to itself, or which all may read, or into which all accumulate by one commutative
 * operation. Every member draws every access, and applies it to its model of all the memory. */
#ifndef PLOTS_H
#define PLOTS_H

#include "accesses.h"
#include "window.h"

enum { MOST_AREAS = 3, PLOTS_IN_AN_AREA = 3, ACCESSES_TO_A_PLOT = 6 };
/* Without this, narrow elements would take most of the model's time. */
enum { MOST_ELEMENTS = 300 * 1000 };

/* A member's part of a window, or one of the regions that it has attached. */
typedef struct {
    int owner, unit;
    size_t len;
    MPI_Aint start;
    uint8_t *model;
    /* Null except at the owner. */
    uint8_t *memory;
} Area;

typedef struct {
    Area *area;
    size_t offset;
    const Element *element;
    int elements;
} Plot;

/* What the members do between two synchronisations. */
typedef struct {
    int me;
    bool may_flush;
    Plot plots[MOST_MEMBERS * MOST_AREAS * PLOTS_IN_AN_AREA];
    int plot_count, drawn;
    /* This member's own, in the order in which it must issue those with the same target. */
    Access accesses[MOST_MEMBERS * MOST_AREAS * PLOTS_IN_AN_AREA * ACCESSES_TO_A_PLOT];
    int access_count;
} Script;

/* From 1 to `most`, with each order of magnitude about as likely as the others. */
static int any_magnitude(int most)
{
    int bits = 32 - __builtin_clz(most), bound = 2 << below(&common_dice, bits);
    return 1 + below(&common_dice, bound < most ? bound : most);
}

static Operation any_operation(int allowed)
{
    for (;;) {
        Operation op = below(&common_dice, OPERATIONS);
        if (allowed & 1 << op)
            return op;
    }
}

static void draw_factors(int *factors, int room)
{
    int kind = below(&common_dice, 16);
    /* A third leaves room for gaps. */
    int total = kind == 0 ? 0 : kind < 4 ? room : kind < 8 ? (room + 2) / 3 : any_magnitude(room);
    factors[0] = total > 0 ? any_magnitude(total) : 1;
    factors[1] = total > 0 ? any_magnitude(total / factors[0]) : 1;
    factors[2] = total / factors[0] / factors[1];
}

static void draw_access(Script *script, const Plot *plot, int origin, Access access, bool covers_plot)
{
    const Area *area = plot->area;
    const Element *element = access.element = plot->element;
    bool is_single = takes_one_element(access.call), is_own = origin == script->me;
    access.number = script->drawn++;
    access.seed = mix(common_dice++, 1);
    access.target = area->owner;
    access.factors[0] = access.factors[1] = access.factors[2] = 1;
    if (covers_plot)
        access.factors[0] = plot->elements;
    else if (!is_single)
        draw_factors(access.factors, plot->elements);
    bool is_plain = is_single || covers_plot || below(&common_dice, 3) == 0;
    access.remote = any_layout(&common_dice, element, access.factors, plot->elements, is_plain);

    /* The end of a long access is what a short one would overtake. */
    int slack = plot->elements - access.remote.span;
    int first = below(&common_dice, 3) == 0 ? slack : below(&common_dice, slack + 1);
    while (is_single && first * element->extent % area->unit != 0)
        first--;
    ptrdiff_t offset = plot->offset + (ptrdiff_t)(first - access.remote.lowest) * element->extent;
    MPI_Aint units = offset > 0 ? offset / area->unit : 0;
    access.displacement = area->start + units;
    if (offset != units * area->unit)
        shift_type(&access.remote, offset - units * area->unit);

    if (access.call == COMPARE_AND_SWAP && below(&common_dice, 2))
        copy_value(element, area->model + offset, access.compared);
    simulate(&access, area->model + offset, is_own);
    if (is_own) {
        prepare(&access);
        script->accesses[script->access_count++] = access;
    } else {
        free_type(&access.remote);
        free(access.remote.places);
    }
}

static Access any_atomic(const Element *element)
{
    Call call = ACCUMULATE + below(&common_dice, can_be_swapped(element) ? 4 : 3);
    int allowed = element->operations | 1 << REPLACE | (call == ACCUMULATE ? 0 : 1 << NO_OP);
    return (Access){.call = call, .op = call == COMPARE_AND_SWAP ? REPLACE : any_operation(allowed)};
}

static const Access A_PUT = {.call = PUT, .op = REPLACE}, A_GET = {.call = GET, .op = NO_OP};

/* Atomic accesses follow each other with no flush, so only their default ordering makes them right. */
static void draw_for_one_origin(Script *script, const Plot *plot, int origin, int count)
{
    const Element *element = plot->element;
    bool has_values = is_integral(element);
    Call last = CALLS;
    for (int i = 0; i < count; i++) {
        bool is_atomic = last != CALLS && last >= ACCUMULATE;
        if (last == CALLS || (script->may_flush && below(&common_dice, is_atomic ? 4 : 1) == 0))
            is_atomic = element->combine && below(&common_dice, 2);
        else if (!is_atomic)
            return;
        Access access = is_atomic ? any_atomic(element) : below(&common_dice, 4) ? A_PUT : A_GET;
        bool sets_values = is_atomic && !has_values;
        if (sets_values)
            access = (Access){.call = ACCUMULATE, .op = REPLACE};
        has_values |= sets_values;
        access.follows_flush = last != CALLS && (last < ACCUMULATE || !is_atomic);
        last = access.call;
        draw_access(script, plot, origin, access, sets_values);
    }
}

static void draw_for_plot(Script *script, const Plot *plot, const int *origins, int origin_count)
{
    int use = below(&common_dice, 5), count = 1 + below(&common_dice, ACCESSES_TO_A_PLOT);
    Access access = A_GET;
    if (use == 1 && is_integral(plot->element)) {
        access = (Access){.call = ACCUMULATE, .op = any_operation(plot->element->operations)};
    } else if (use != 0) {
        draw_for_one_origin(script, plot, origins[below(&common_dice, origin_count)], count);
        return;
    }
    for (int i = 0; i < count; i++)
        draw_access(script, plot, origins[below(&common_dice, origin_count)], access, false);
}

static void draw_for_area(Script *script, Area *area, const int *origins, int origin_count)
{
    size_t end = 0;
    for (int i = 0; i < PLOTS_IN_AN_AREA && end < area->len && origin_count > 0; i++) {
        const Element *element = &elements[below(&common_dice, COUNT_OF(elements))];
        /* Both are multiples of the unit, and the second keeps elements as aligned as the area is. */
        size_t grain = below(&common_dice, 6) == 0 ? area->unit : 16 * area->unit;
        size_t offset = (end + grain - 1) / grain * grain;
        int room = offset < area->len ? (area->len - offset) / element->extent : 0;
        if (room == 0)
            continue;
        int most = room < MOST_ELEMENTS ? room : MOST_ELEMENTS;
        int count = below(&common_dice, 10) == 0 ? most : any_magnitude(most);
        /* The last plot often reaches the last byte. */
        size_t slack = area->len - offset - (size_t)count * element->extent;
        size_t skipped = i == PLOTS_IN_AN_AREA - 1 ? slack : below(&common_dice, 2) * slack / 3;
        Plot *plot = &script->plots[script->plot_count++];
        *plot = (Plot){area, offset + skipped / grain * grain, element, count};
        end = plot->offset + (size_t)count * element->extent;
        draw_for_plot(script, plot, origins, origin_count);
    }
}

static bool has_loose_padding(const Plot *plot)
{
    return significant_bytes(plot->element->fields) != plot->element->fields->width;
}

/* Brings the padding of x87 numbers back to a state that all members know. */
static void clear_padding(const Plot *plot)
{
    const Area *area = plot->area;
    FOR_EACH_FIELD(field, plot->element) {
        int used = significant_bytes(field);
        for (size_t i = 0; used < field->width && i < (size_t)plot->elements; i++) {
            size_t at = plot->offset + i * plot->element->extent + field->offset + used;
            memset(area->model + at, 0, field->width - used);
            if (area->memory)
                memset(area->memory + at, 0, field->width - used);
        }
    }
}

/* It covers the gaps too. */
static void check_area(const Script *script, const Area *area)
{
    if (!area->memory || memcmp(area->memory, area->model, area->len) == 0)
        return;
    size_t at = 0;
    while (at < area->len - 1 && area->memory[at] == area->model[at])
        at++;
    for (const Plot *plot = script->plots; plot < script->plots + script->plot_count; plot++) {
        size_t inside = at - plot->offset, extent = plot->element->extent;
        if (plot->area == area && inside < plot->elements * extent)
            FAIL("byte %zu of element %zu in the plot of %d x %s at %zu is %#x, expected %#x", inside % extent,
                 inside / extent, plot->elements, plot->element->name, plot->offset, area->memory[at],
                 area->model[at]);
    }
    FAIL("byte %zu of %zu, in no plot of the last epoch, is %#x, expected %#x", at, area->len, area->memory[at],
         area->model[at]);
}

#endif
