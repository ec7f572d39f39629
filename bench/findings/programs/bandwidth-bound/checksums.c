// Makes many passes over a buffer, one for each key. The change: all passes are made over one block at a time.
#include "../common.h"

enum { BLOCK = 1 << 13, KEYS = 120 };

KERNEL uint64_t checksum(const uint64_t *words, size_t count, uint64_t key) {
    uint64_t sums[8] = {0};
    for (size_t i = 0; i < count; i += 8)
#pragma GCC unroll 8
        for (size_t lane = 0; lane < 8; lane++)
            sums[lane] += words[i + lane] ^ key;
    return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

int main(int argc, char **argv) {
    Variant run = variant(argc, argv);
    size_t count = (1 << 25) / run.shrink, block = run.fixed ? BLOCK : count;
    uint64_t *words = malloc(count * sizeof *words), total = 0;
    for (size_t i = 0; i < count; i++)
        words[i] = i;
    for (size_t start = 0; start < count; start += block)
        for (size_t key = 0; key < KEYS * run.shrink; key++)
            total += checksum(words + start, block, key);
    printf("%lu\n", total);
}
