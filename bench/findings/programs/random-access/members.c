// Tests random ids against a table of 8-byte flags. The change: the table shrinks to a bit for each id.
#include "../common.h"

KERNEL size_t count_flags(const uint64_t *flags, size_t mask, size_t tests) {
    size_t found = 0;
    for (uint64_t i = 0, state = 1; i < tests; i++)
        found += flags[next_random(&state) & mask];
    return found;
}

KERNEL size_t count_bits(const uint64_t *bits, size_t mask, size_t tests) {
    size_t found = 0;
    for (uint64_t i = 0, state = 1; i < tests; i++) {
        size_t id = next_random(&state) & mask;
        found += bits[id / 64] >> id % 64 & 1;
    }
    return found;
}

int main(int argc, char **argv) {
    Variant run = variant(argc, argv);
    size_t ids = (1 << 24) / run.shrink, tests = 150000000;
    uint64_t *table = calloc(ids, sizeof *table);
    for (size_t id = 0; id < ids; id += 3)
        table[run.fixed ? id / 64 : id] |= 1ul << (run.fixed ? id % 64 : 0);
    printf("%zu\n", (run.fixed ? count_bits : count_flags)(table, ids - 1, tests));
}
