// Workloads that played no part in setting any constant. Keep it so: to tune on one, move it to kernels.cpp.
// Arguments: name, size, seconds.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <list>
#include <random>
#include <vector>

#include "measure.h"

constexpr int BATCH = 100000;

// A number below `limit`.
static size_t draw(uint64_t &state, size_t limit) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 32) * limit >> 32;
}

static void linked_list(size_t size, double seconds) {
    std::mt19937_64 random;
    std::list<uint64_t> values;
    for (size_t entry = 0; entry < size; entry++) values.push_back(random());
    values.sort();
    measure(seconds, size, [&] { return *std::max_element(values.begin(), values.end()); });
}

static void open_addressing(size_t size, double seconds) {
    std::vector<uint64_t> slots(2 * size);
    auto find = [&](uint64_t key) -> uint64_t & {
        size_t at = (key * 0x9e3779b97f4a7c15 >> 20) * 0xd6e8feb86659fd93 >> 32;
        for (at = at * slots.size() >> 32; slots[at] && slots[at] != key;) at = at + 1 == slots.size() ? 0 : at + 1;
        return slots[at];
    };
    for (uint64_t key = 1; key <= size; key++) find(key) = key;
    uint64_t state = 1;
    measure(seconds, BATCH, [&] {
        uint64_t sum = 0;
        for (int step = 0; step < BATCH; step++) sum += find(1 + draw(state, size));
        return sum;
    });
}

static void one_field(size_t size, double seconds) {
    struct Item {
        float weight;
        char rest[156];
    };
    std::vector<Item> items(size);
    measure(seconds, size, [&] {
        float sum = 0;
        for (const Item &item : items) sum += item.weight;
        return sum;
    });
}

static void transpose(size_t size, double seconds) {
    std::vector<double> from(size * size, 1), to(from);
    measure(seconds, size * size, [&] {
        for (size_t row = 0; row < size; row++)
            for (size_t column = 0; column < size; column++) to[row * size + column] = from[column * size + row];
        return to[1];
    });
}

static void stencil(size_t size, double seconds) {
    std::vector<double> from(size * size, 1), to(from);
    measure(seconds, (size - 2) * (size - 2), [&] {
        for (size_t row = 1; row + 1 < size; row++)
            for (size_t at = row * size + 1; at + 1 < (row + 1) * size; at++)
                to[at] = (from[at - 1] + from[at + 1] + from[at - size] + from[at + size]) / 4;
        return to[size + 1];
    });
}

// Multiplies a vector by a matrix that has 16 entries in each row, in random columns.
static void sparse_product(size_t size, double seconds) {
    std::vector<double> entries(16 * size, 0.5), x(size, 1), y(size);
    std::vector<uint32_t> columns(entries.size());
    uint64_t state = 1;
    for (uint32_t &column : columns) column = draw(state, size);
    measure(seconds, entries.size(), [&] {
        for (size_t row = 0; row < size; row++) {
            double sum = 0;
            for (size_t at = 16 * row; at < 16 * (row + 1); at++) sum += entries[at] * x[columns[at]];
            y[row] = sum;
        }
        return y[0];
    });
}

static void logarithms(size_t size, double seconds) {
    std::vector<double> values(size, 1.5), results(size);
    measure(seconds, size, [&] {
        for (size_t at = 0; at < size; at++) results[at] = std::log(values[at]);
        return results[0];
    });
}

int main(int count, char **arguments) {
    return run({{"list", linked_list}, {"open-addressing", open_addressing}, {"one-field", one_field},
                {"transpose", transpose}, {"stencil", stencil}, {"sparse-product", sparse_product},
                {"logarithms", logarithms}},
               count, arguments);
}
