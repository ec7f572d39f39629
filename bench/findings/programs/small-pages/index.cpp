// Looks keys up in a large std::unordered_map. The change: glibc's switch for huge pages, which check_findings.py sets.
#include <unordered_map>

#include "../common.h"

KERNEL uint64_t look_up(const std::unordered_map<uint64_t, uint64_t> &index, size_t queries) {
    uint64_t total = 0, state = 1;
    for (size_t i = 0; i < queries; i++)
        total += index.at((next_random(&state) + total) % index.size());
    return total;
}

int main(int argc, char **argv) {
    Variant run = variant(argc, argv);
    std::unordered_map<uint64_t, uint64_t> index((1 << 22) / run.shrink);
    for (uint64_t key = 0; key < (1 << 22) / run.shrink; key++)
        index[key] = key % 9;
    printf("%lu\n", look_up(index, run.shrink > 1 ? 30'000'000 : 8'000'000));
}
