// Two threads add each value to one shared total. The change: each adds up its own, and joins it at the end.
#include "../common.h"
#include <pthread.h>
#include <stdatomic.h>

static _Atomic uint64_t total;
static Variant run;

KERNEL void *add_values(void *unused) {
    uint64_t state = 1, own = 0;
    for (long i = 0; i < 40000000; i++) {
        uint64_t value = next_random(&state) % 1000;
        if (run.fixed)
            own += value;
        else
            total += value;
    }
    total += own;
    return unused;
}

int main(int argc, char **argv) {
    run = variant(argc, argv);
    pthread_t other;
    pthread_create(&other, NULL, add_values, NULL);
    if (run.shrink > 1)
        pthread_join(other, NULL);
    add_values(NULL);
    if (run.shrink == 1)
        pthread_join(other, NULL);
    printf("%lu\n", (uint64_t)total);
}
