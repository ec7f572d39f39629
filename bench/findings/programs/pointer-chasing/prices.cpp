// Looks prices up in a std::map. The change: an array that the key indexes, which takes no hop.
#include <map>
#include <vector>

#include "../common.h"

template <class Prices> KERNEL uint64_t basket(const Prices &prices, size_t items) {
    uint64_t total = 0, state = 1;
    for (size_t i = 0; i < items; i++)
        total += prices.at(next_random(&state) % prices.size());
    return total;
}

int main(int argc, char **argv) {
    Variant run = variant(argc, argv);
    std::map<uint32_t, uint8_t> tree;
    std::vector<uint8_t> array;
    for (uint32_t key = 0; key < (1 << 21) / run.shrink; key++) {
        tree.emplace_hint(tree.end(), key, key % 100);
        array.push_back(key % 100);
    }
    size_t items = run.shrink > 1 ? 10'000'000 : 1'000'000;
    printf("%lu\n", run.fixed ? basket(array, items) : basket(tree, items));
}
