// Workloads that played no part in setting any constant. Keep it so: to tune on one, move it to kernels.cpp.
// Arguments: name, size, seconds.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <random>
#include <vector>

#include "measure.h"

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

static void logarithms(size_t size, double seconds) {
    std::vector<double> values(size, 1.5), results(size);
    measure(seconds, size, [&] {
        for (size_t at = 0; at < size; at++) results[at] = std::log(values[at]);
        return results[0];
    });
}

// Tests three bits of a filter that is about half full.
static void bloom_filter(size_t size, double seconds) {
    std::vector<uint64_t> words(size);
    std::generate(words.begin(), words.end(), std::mt19937_64());
    uint64_t state = 1;
    measure(seconds, BATCH, [&] {
        size_t found = 0;
        for (int step = 0; step < BATCH; step++) {
            auto is_set = [&] { return words[draw(state, size)] >> step % 64 & 1; };
            found += is_set() && is_set() && is_set();
        }
        return found;
    });
}

// Calls a virtual function of objects that lie in no order.
static void shapes(size_t size, double seconds) {
    struct Shape {
        virtual ~Shape() = default;
        virtual double area() const = 0;
        double side = 2, rest[5] = {};
    };
    struct Square : Shape {
        double area() const override { return side * side; }
    };
    struct Circle : Shape {
        double area() const override { return M_PI * side * side; }
    };
    std::vector<std::unique_ptr<Shape>> all;
    for (size_t at = 0; at < size; at++) all.emplace_back(at % 50 ? (Shape *)new Square : new Circle);
    std::shuffle(all.begin(), all.end(), std::mt19937_64());
    measure(seconds, size, [&] {
        double total = 0;
        for (const auto &shape : all) total += shape->area();
        return total;
    });
}

static void distances(size_t size, double seconds) {
    std::vector<double> x(size, 3), y(size, 4);
    measure(seconds, size, [&] {
        double longest = 0;
        for (size_t at = 0; at < size; at++) longest = std::max(longest, std::sqrt(x[at] * x[at] + y[at] * y[at]));
        return longest;
    });
}

// Feeds random bytes to a table of states with 256 transitions each.
static void automaton(size_t size, double seconds) {
    std::vector<uint16_t> transitions(256 * size);
    uint64_t random = 1;
    for (uint16_t &next : transitions) next = draw(random, size);
    size_t state = 0;
    measure(seconds, BATCH, [&] {
        for (int step = 0; step < BATCH; step++) state = transitions[256 * state + draw(random, 256)];
        return state;
    });
}

static void scale(size_t size, double seconds) {
    std::vector<float> values(size, 1);
    measure(seconds, size, [&] {
        for (float &value : values) value = 1 - value;
        return values[0];
    });
}

// Follows each order to its customer, and that to its region.
static void join(size_t size, double seconds) {
    struct Customer {
        uint32_t region, rest[15];
    };
    std::vector<Customer> customers(size);
    std::vector<uint32_t> orders(size);
    std::vector<double> rates(size, 0.5);
    uint64_t state = 1;
    for (size_t at = 0; at < size; at++) orders[at] = draw(state, size), customers[at].region = draw(state, size);
    measure(seconds, size, [&] {
        double total = 0;
        for (uint32_t customer : orders) total += rates[customers[customer].region];
        return total;
    });
}

int main(int count, char **arguments) {
    return run({{"open-addressing", open_addressing}, {"one-field", one_field}, {"transpose", transpose},
                {"stencil", stencil}, {"logarithms", logarithms}, {"bloom-filter", bloom_filter}, {"shapes", shapes},
                {"distances", distances}, {"automaton", automaton}, {"scale", scale}, {"join", join}},
               count, arguments);
}
