/* Random topologies, and who neighbours whom in them. */
#ifndef TOPOLOGIES_H
#define TOPOLOGIES_H

#include "dice.h"

enum { MOST_RANKS = 32, MOST_BLOCKS = 4 * MOST_RANKS };

/* A rank, and one of the blocks that it sends. */
typedef struct {
    int from, block;
} Origin;

typedef struct {
    MPI_Comm comm, topology;
    int me, members, indegree, outdegree;
    Origin sources[MOST_BLOCKS];
} Group;

/* What is sent down a dimension arrives from above, even if both neighbours are the same rank. */
static void make_grid(Group *group)
{
    int dimensions = 1 + below(&common_dice, 3), sizes[3] = {0}, periods[3];
    MPI_Dims_create(group->members, dimensions, sizes);
    for (int i = 0; i < dimensions; i++)
        periods[i] = below(&common_dice, 3) > 0;
    MPI_Cart_create(group->comm, dimensions, sizes, periods, false, &group->topology);
    group->indegree = group->outdegree = 2 * dimensions;
    for (int i = 0; i < dimensions; i++) {
        Origin *pair = &group->sources[2 * i];
        MPI_Cart_shift(group->topology, i, 1, &pair[0].from, &pair[1].from);
        pair[0].block = 2 * i + 1;
        pair[1].block = 2 * i;
    }
}

/* Edges may be repeated or be loops, and a rank may have none. */
static void make_graph(Group *group, bool is_distributed)
{
    int targets[MOST_RANKS][MOST_BLOCKS], degrees[MOST_RANKS] = {0}, sources[MOST_BLOCKS];
    group->indegree = 0;
    for (int edges = 1 + below(&common_dice, 2 * group->members); edges > 0; edges--) {
        int from = below(&common_dice, group->members), to = below(&common_dice, group->members);
        int ends[] = {from, to, from}, ways = is_distributed || from == to ? 1 : 2;
        for (int *end = ends; end < ends + ways; end++) {
            if (end[1] == group->me) {
                sources[group->indegree] = end[0];
                group->sources[group->indegree++] = (Origin){end[0], degrees[end[0]]};
            }
            targets[end[0]][degrees[end[0]]++] = end[1];
        }
    }
    group->outdegree = degrees[group->me];
    if (is_distributed) {
        int weights[MOST_BLOCKS] = {0};
        MPI_Dist_graph_create_adjacent(group->comm, group->indegree, sources, weights,
                                       group->outdegree, targets[group->me], weights,
                                       MPI_INFO_NULL, false, &group->topology);
        return;
    }
    int ends[MOST_RANKS], edges[MOST_BLOCKS], count = 0;
    for (int member = 0; member < group->members; member++) {
        memcpy(edges + count, targets[member], degrees[member] * sizeof(int));
        ends[member] = count += degrees[member];
    }
    MPI_Graph_create(group->comm, group->members, ends, edges, false, &group->topology);
}

static void make_topology(Group *group)
{
    int kind = below(&common_dice, 3);
    if (kind == 0)
        make_grid(group);
    else
        make_graph(group, kind == 1);
}

#endif
