// Adds up a list of jobs whose links jump about in memory. The change: the jobs are copied into an array once.
#include "../common.h"

typedef struct Job {
    struct Job *next;
    uint64_t cost, spare[6];
} Job;

KERNEL uint64_t list_cost(const Job *job) {
    uint64_t total = 0;
    for (; job; job = job->next)
        total += job->cost;
    return total;
}

KERNEL uint64_t array_cost(const uint64_t *costs, size_t count) {
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += costs[i];
    return total;
}

int main(int argc, char **argv) {
    Variant run = variant(argc, argv);
    size_t count = (1 << 21) / run.shrink;
    Job *jobs = malloc(count * sizeof *jobs);
    uint64_t *costs = malloc(count * sizeof *costs), total = 0;
    for (size_t i = 0; i < count; i++) {
        // For a power of two, this visits every job once before it comes back to the first.
        size_t next = (i * 6364136223846793005u + 1442695040888963407u) % count;
        jobs[i] = (Job){.next = next ? &jobs[next] : NULL, .cost = i};
        costs[i] = i;
    }
    for (size_t pass = 0; pass < 3 * run.shrink; pass++)
        total += run.fixed ? array_cost(costs, count) : list_cost(jobs);
    printf("%lu\n", total);
}
