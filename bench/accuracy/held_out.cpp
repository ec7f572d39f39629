// Workloads that played no part in setting any constant. Keep it so: to tune on one,
// move it to kernels.cpp or overlaps.cpp. Arguments: name, size, seconds.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "measure.h"

static void logarithms(size_t size, double seconds) {
    std::vector<double> values(size, 1.5), results(size);
    measure(seconds, size, [&] {
        for (size_t at = 0; at < size; at++) results[at] = std::log(values[at]);
        return results[0];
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

// Adds up amounts by key, as GROUP BY does.
static void group_by(size_t size, double seconds) {
    struct Group {
        double sum, largest;
        uint64_t rows;
    };
    std::vector<Group> groups(size);
    std::vector<uint32_t> keys(size);
    std::vector<double> amounts(size, 2.5);
    uint64_t state = 1;
    for (uint32_t &key : keys) key = draw(state, size);
    measure(seconds, size, [&] {
        for (size_t row = 0; row < size; row++) {
            Group &group = groups[keys[row]];
            group.sum += amounts[row], group.largest = std::max(group.largest, amounts[row]), group.rows++;
        }
        return groups[0].sum;
    });
}

static void shuffle(size_t size, double seconds) {
    std::vector<uint64_t> values(size);
    std::mt19937_64 random;
    measure(seconds, size, [&] {
        std::shuffle(values.begin(), values.end(), random);
        return values[0];
    });
}

// Counts each key in four rows of a count-min sketch.
static void sketch(size_t size, double seconds) {
    std::vector<uint32_t> counters(4 * size);
    uint64_t state = 1;
    measure(seconds, BATCH, [&] {
        for (int step = 0; step < BATCH; step++) {
            uint64_t key = draw(state, 1u << 31);
            for (uint64_t row = 0; row < 4; row++)
                counters[row * size + ((key * (2 * row + 1) * 0x9e3779b97f4a7c15 >> 32) * size >> 32)]++;
        }
        return counters[0];
    });
}

// Multiplies a row vector by a matrix, one column at a time.
static void vector_times_matrix(size_t size, double seconds) {
    std::vector<float> matrix(size * size, 1), vector(size, 2), product(size);
    measure(seconds, size * size, [&] {
        for (size_t column = 0; column < size; column++) {
            float sum = 0;
            for (size_t row = 0; row < size; row++) sum += vector[row] * matrix[row * size + column];
            product[column] = sum;
        }
        return product[0];
    });
}

// Adds up random rows of 32 floats.
static void embeddings(size_t size, double seconds) {
    std::vector<float> table(32 * size, 1);
    uint64_t state = 1;
    measure(seconds, BATCH, [&] {
        float sums[32] = {};
        for (int step = 0; step < BATCH; step++) {
            const float *row = &table[32 * draw(state, size)];
            for (int at = 0; at < 32; at++) sums[at] += row[at];
        }
        return std::accumulate(sums, sums + 32, 0.0f);
    });
}

// Each key is in one of two slots.
static void cuckoo(size_t size, double seconds) {
    std::vector<uint64_t> slots(4 * size);
    auto slot = [&](uint64_t key, uint64_t seed) -> uint64_t & { return slots[(key * seed >> 32) * (4 * size) >> 32]; };
    const uint64_t first = 0x9e3779b97f4a7c15, second = 0xd6e8feb86659fd93;
    std::mt19937_64 random;
    for (uint64_t key = 1; key <= size; key++) slot(key, random() % 2 ? first : second) = key;
    uint64_t state = 1;
    measure(seconds, BATCH, [&] {
        size_t found = 0;
        for (int step = 0; step < BATCH; step++) {
            uint64_t key = 1 + draw(state, size);
            found += slot(key, first) == key || slot(key, second) == key;
        }
        return found;
    });
}

// Adds up a column for the rows of 104 bytes that meet a condition, as one in eight does.
static void row_scan(size_t size, double seconds) {
    struct Row {
        uint32_t day;
        char comment[84];
        double price, discount;
    };
    std::vector<Row> rows(size);
    for (size_t at = 0; at < size; at++) rows[at].day = at / 16 % 8;
    measure(seconds, size, [&] {
        double revenue = 0;
        for (const Row &row : rows)
            if (row.day == 3) revenue += row.price * (1 - row.discount);
        return revenue;
    });
}

// Each atom feels eight others, which lie anywhere.
static void forces(size_t size, double seconds) {
    struct Atom {
        double position[3], charge = 1;
    };
    std::vector<Atom> atoms(size);
    std::vector<uint32_t> neighbours(8 * size);
    uint64_t state = 1;
    for (Atom &atom : atoms) atom.position[0] = draw(state, 1000);
    for (uint32_t &neighbour : neighbours) neighbour = draw(state, size);
    measure(seconds, size, [&] {
        double energy = 0;
        for (size_t at = 0; at < size; at++)
            for (size_t next = 8 * at; next < 8 * at + 8; next++) {
                const Atom &own = atoms[at], &other = atoms[neighbours[next]];
                double squared = 1;
                for (int axis = 0; axis < 3; axis++) squared += std::pow(own.position[axis] - other.position[axis], 2);
                energy += own.charge * other.charge / squared;
            }
        return energy;
    });
}

// Hashes strings of 40 bytes whose characters lie in no order.
static void strings(size_t size, double seconds) {
    std::vector<std::string> all(size, std::string(40, 'x'));
    std::shuffle(all.begin(), all.end(), std::mt19937_64());
    measure(seconds, size, [&] {
        size_t sum = 0;
        for (const std::string &text : all) sum += std::hash<std::string>()(text);
        return sum;
    });
}

static void grey(size_t size, double seconds) {
    std::vector<uint8_t> colours(3 * size, 100), greys(size);
    measure(seconds, size, [&] {
        const uint8_t *from = colours.data();
        for (uint8_t &grey : greys) grey = (77 * from[0] + 150 * from[1] + 29 * from[2]) >> 8, from += 3;
        return greys[0];
    });
}

// Counts the commas of a text, and looks for a quote.
static void fields(size_t size, double seconds) {
    std::string text(size, 'x');
    for (size_t at = 0; at < size; at += 8) text[at] = at % 64 ? ',' : '\n';
    measure(seconds, size, [&] { return std::count(text.begin(), text.end(), ',') + text.find('"'); });
}

int main(int count, char **arguments) {
    return run({{"logarithms", logarithms}, {"distances", distances}, {"automaton", automaton},
                {"group-by", group_by}, {"shuffle", shuffle}, {"sketch", sketch},
                {"vector-times-matrix", vector_times_matrix}, {"embeddings", embeddings}, {"cuckoo", cuckoo},
                {"row-scan", row_scan}, {"forces", forces}, {"strings", strings},
                {"grey", grey}, {"fields", fields}},
               count, arguments);
}
