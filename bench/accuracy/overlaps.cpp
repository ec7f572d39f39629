// The workloads on which the constants for strided and scattered accesses were set. Arguments: name, size, seconds.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#include "measure.h"

// Eleven instructions a round, each of which waits for the one before.
template <int Rounds> static uint64_t mix(uint64_t value) {
#pragma GCC unroll 16
    for (int round = 0; round < Rounds; round++) {
        value = (value ^ value >> 31) * 0x9e3779b97f4a7c15;
        value = (value ^ value >> 29) * 0xd6e8feb86659fd93;
        value ^= value >> 32;
    }
    return value;
}

template <int Rounds> static void work_then_load(size_t size, double seconds) {
    std::vector<uint64_t> values(size, 1);
    uint64_t first = 0;
    measure(seconds, BATCH, [&] {
        uint64_t sum = 0;
        for (uint64_t key = first, end = first += BATCH; key < end; key++)
            sum += values[(mix<Rounds>(key) >> 32) * size >> 32];
        return sum;
    });
}

template <int Rounds> static void work_then_store(size_t size, double seconds) {
    std::vector<uint64_t> values(size, 1);
    uint64_t first = 0;
    measure(seconds, BATCH, [&] {
        for (uint64_t key = first, end = first += BATCH; key < end; key++)
            values[(mix<Rounds>(key) >> 32) * size >> 32] = key;
        return values[0];
    });
}

[[gnu::noipa]] static void put(uint64_t *place, uint64_t value) { *place = value; }

template <int Rounds> static void work_then_call(size_t size, double seconds) {
    std::vector<uint64_t> values(size, 1);
    uint64_t first = 0;
    measure(seconds, BATCH, [&] {
        for (uint64_t key = first, end = first += BATCH; key < end; key++)
            put(&values[(mix<Rounds>(key) >> 32) * size >> 32], key);
        return values[0];
    });
}

template <int Rounds> static void load_then_work(size_t size, double seconds) {
    std::vector<uint64_t> values(size, 1);
    uint64_t state = 1;
    measure(seconds, BATCH, [&] {
        uint64_t sum = 0;
        for (int step = 0; step < BATCH; step++) sum += mix<Rounds>(values[draw(state, size)]);
        return sum;
    });
}

// Keeps the values that have none of the bits of `Mask`.
template <int Mask> static void load_then_branch(size_t size, double seconds) {
    std::vector<uint64_t> values(size);
    std::generate(values.begin(), values.end(), std::mt19937_64());
    uint64_t state = 1;
    measure(seconds, BATCH, [&] {
        volatile uint64_t kept = 0;
        for (int step = 0; step < BATCH; step++)
            if (uint64_t value = values[draw(state, size)]; !(value & Mask)) kept = value;
        return kept;
    });
}

// An operation is one step of a search.
static void binary_search(size_t size, double seconds) {
    std::vector<uint64_t> values(size);
    std::iota(values.begin(), values.end(), 0);
    uint64_t state = 1;
    measure(seconds, BATCH * std::log2(size), [&] {
        uint64_t sum = 0;
        for (int step = 0; step < BATCH; step++) sum += *std::lower_bound(values.begin(), values.end(), draw(state, size));
        return sum;
    });
}

static void columns(size_t size, double seconds) {
    std::vector<double> matrix(size * size, 1);
    measure(seconds, size * size, [&] {
        double sum = 0;
        for (size_t column = 0; column < size; column++)
            for (size_t row = 0; row < size; row++) sum += matrix[row * size + column];
        return sum;
    });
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

// Moves particles of 192 bytes, of which it needs 48.
static void particles(size_t size, double seconds) {
    struct Particle {
        double position[3], velocity[3] = {1, 2, 3}, rest[18];
    };
    std::vector<Particle> all(size);
    measure(seconds, size, [&] {
        for (Particle &particle : all)
            for (int axis = 0; axis < 3; axis++) particle.position[axis] += 0.01 * particle.velocity[axis];
        return all[0].position[0];
    });
}

// Writes each record to its place in a sorted copy.
static void reorder(size_t size, double seconds) {
    struct Record {
        uint32_t place, flags;
        double value;
    };
    std::vector<Record> records(size), sorted(size);
    for (size_t at = 0; at < size; at++) records[at].place = at;
    std::shuffle(records.begin(), records.end(), std::mt19937_64());
    measure(seconds, size, [&] {
        for (const Record &record : records) sorted[record.place] = {record.place, record.flags | 1, record.value * 2};
        return sorted[0].value;
    });
}

// One pass of a radix sort.
static void partition(size_t size, double seconds) {
    std::vector<uint64_t> keys(size), sorted(size);
    std::generate(keys.begin(), keys.end(), std::mt19937_64());
    std::vector<size_t> starts(257);
    for (uint64_t key : keys) starts[key % 256 + 1]++;
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    measure(seconds, size, [&] {
        std::vector<size_t> next = starts;
        for (uint64_t key : keys) sorted[next[key % 256]++] = key;
        return sorted[0];
    });
}

int main(int count, char **arguments) {
    return run({{"work-load-1", work_then_load<1>}, {"work-load-16", work_then_load<16>},
                {"work-store-1", work_then_store<1>}, {"work-store-8", work_then_store<8>},
                {"work-call-1", work_then_call<1>}, {"work-call-8", work_then_call<8>},
                {"load-work-0", load_then_work<0>}, {"load-work-12", load_then_work<12>},
                {"branch-often", load_then_branch<1>}, {"branch-rarely", load_then_branch<15>},
                {"binary-search", binary_search}, {"columns", columns}, {"open-addressing", open_addressing},
                {"one-field", one_field}, {"transpose", transpose}, {"bloom-filter", bloom_filter}, {"shapes", shapes},
                {"join", join}, {"particles", particles}, {"reorder", reorder}, {"partition", partition}},
               count, arguments);
}
