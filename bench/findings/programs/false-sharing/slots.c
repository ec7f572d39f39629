// Two threads count matches, each in its own slot of one array. The change: the slots lie a cache line apart.
#include "../common.h"
#include <pthread.h>

static volatile uint64_t slots[32] __attribute__((aligned(128)));

KERNEL void *count_matches(void *slot) {
    volatile uint64_t *matches = slot;
    uint64_t state = 1;
    for (long i = 0; i < 200000000; i++)
        *matches += next_random(&state) % 3 == 0;
    return NULL;
}

int main(int argc, char **argv) {
    Variant run = variant(argc, argv);
    volatile uint64_t *second = &slots[run.fixed ? 16 : 1];
    pthread_t other;
    pthread_create(&other, NULL, count_matches, (void *)second);
    if (run.shrink > 1)
        pthread_join(other, NULL);
    count_matches((void *)&slots[0]);
    if (run.shrink == 1)
        pthread_join(other, NULL);
    printf("%lu\n", slots[0] + *second);
}
