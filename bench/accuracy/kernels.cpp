// The workloads on which the constants were set. Arguments: name, size, seconds.
#include <algorithm>
#include <cstdint>
#include <list>
#include <map>
#include <numeric>
#include <random>
#include <unordered_map>
#include <vector>

#include "measure.h"

template <class Map> static void look_up(size_t size, double seconds) {
    Map map;
    std::mt19937_64 random;
    auto key = [&] { return random() % size * 0x9e3779b97f4a7c15; };
    for (size_t entry = 0; entry < size; entry++) map[key()] = entry;
    measure(seconds, 1e5, [&] {
        uint64_t sum = 0;
        for (int step = 0; step < 100000; step++)
            if (auto found = map.find(key()); found != map.end()) sum += found->second;
        return sum;
    });
}

static void sum(size_t size, double seconds) {
    std::vector<double> values(size, 0.1);
    measure(seconds, size, [&] {
        double sum = 0;
        for (double value : values) sum += value;
        return sum;
    });
}

static void count_matches(size_t size, double seconds) {
    std::vector<uint32_t> values(size, 7);
    measure(seconds, size, [&] {
        uint32_t matches = 0;
        for (uint32_t value : values) matches += value == 7;
        return matches;
    });
}

static void triad(size_t size, double seconds) {
    std::vector<double> a(size, 0.1), b(a), c(a);
    measure(seconds, size, [&] {
        for (size_t i = 0; i < size; i++) a[i] = b[i] + 3 * c[i];
        return a[0];
    });
}

static void fill(size_t size, double seconds) {
    std::vector<uint64_t> values(size);
    measure(seconds, size, [&] {
        for (size_t i = 0; i < size; i++) values[i] = i;
        return values[0];
    });
}

static void scatter(size_t size, double seconds) {
    std::vector<uint64_t> values(size);
    uint64_t state = 1;
    measure(seconds, 1e5, [&] {
        for (int step = 0; step < 100000; step++) {
            state = state * 6364136223846793005u + 1;
            values[(state >> 32) * size >> 32] = step;
        }
        return values[0];
    });
}

// Multiplies square matrices, one pair of 64 by 64 blocks at a time.
static void multiply(size_t size, double seconds) {
    std::vector<double> a(size * size, 0.1), b(a), c(a);
    size_t blocks = size / 64, done = 0;
    measure(seconds, 64 * 64 * 64, [&] {
        size_t row = done / blocks / blocks % blocks * 64, column = done / blocks % blocks * 64, inner = done % blocks * 64;
        for (size_t i = row; i < row + 64; i++)
            for (size_t k = inner; k < inner + 64; k++)
                for (size_t j = column; j < column + 64; j++) c[i * size + j] += a[i * size + k] * b[k * size + j];
        return ++done;
    });
}

static void linked_list(size_t size, double seconds) {
    std::mt19937_64 random;
    std::list<uint64_t> values;
    for (size_t entry = 0; entry < size; entry++) values.push_back(random());
    values.sort();
    measure(seconds, size, [&] { return *std::max_element(values.begin(), values.end()); });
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

// Each step goes to one of a node's four neighbours.
static void graph_walk(size_t size, double seconds) {
    std::vector<uint32_t> neighbours(4 * size);
    uint64_t state = 1;
    for (uint32_t &neighbour : neighbours) neighbour = draw(state, size);
    size_t node = 0;
    measure(seconds, BATCH, [&] {
        for (int step = 0; step < BATCH; step++) node = neighbours[4 * node + draw(state, 4)];
        return node;
    });
}

static void copy(size_t size, double seconds) {
    std::vector<double> from(size, 1), to(size);
    measure(seconds, size, [&] { return *(std::copy(from.begin(), from.end(), to.begin()) - 1); });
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

static void scale(size_t size, double seconds) {
    std::vector<float> values(size, 1);
    measure(seconds, size, [&] {
        for (float &value : values) value = 1 - value;
        return values[0];
    });
}

static void dot_product(size_t size, double seconds) {
    std::vector<int64_t> left(size, 2), right(size, 3);
    measure(seconds, size, [&] { return std::inner_product(left.begin(), left.end(), right.begin(), int64_t()); });
}

int main(int count, char **arguments) {
    const std::map<std::string, void (*)(size_t, double)> kernels = {
        {"map", look_up<std::map<uint64_t, uint64_t>>},
        {"unordered-map", look_up<std::unordered_map<uint64_t, uint64_t>>},
        {"sum", sum},
        {"count", count_matches},
        {"triad", triad},
        {"fill", fill},
        {"scatter", scatter},
        {"multiply", multiply},
        {"list", linked_list},
        {"sparse-product", sparse_product},
        {"graph-walk", graph_walk},
        {"copy", copy},
        {"stencil", stencil},
        {"scale", scale},
        {"dot-product", dot_product},
    };
    return run(kernels, count, arguments);
}
