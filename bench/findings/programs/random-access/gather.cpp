// Adds up the weights that a list of indices picks, many times. The change: the indices are sorted first.
#include <algorithm>
#include <vector>

#include "../common.h"

KERNEL double picked_weight(const std::vector<double> &weights, const std::vector<uint32_t> &picks) {
    double total = 0;
    for (uint32_t pick : picks)
        total += weights[pick];
    return total;
}

// A counting sort, since the indices are dense.
void sort_picks(std::vector<uint32_t> &picks, size_t limit) {
    std::vector<uint8_t> counts(limit);
    for (uint32_t pick : picks)
        counts[pick]++;
    auto next = picks.begin();
    for (uint32_t pick = 0; pick < limit; pick++)
        next = std::fill_n(next, counts[pick], pick);
}

int main(int argc, char **argv) {
    Variant run = variant(argc, argv);
    std::vector<double> weights((1 << 23) / run.shrink, 0.5);
    std::vector<uint32_t> picks(weights.size());
    uint64_t state = 1;
    for (uint32_t &pick : picks)
        pick = next_random(&state) % weights.size();
    if (run.fixed)
        sort_picks(picks, weights.size());
    double total = 0;
    for (size_t pass = 0; pass < 40 * run.shrink; pass++)
        total += picked_weight(weights, picks);
    printf("%g\n", total);
}
