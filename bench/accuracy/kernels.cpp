// Small workloads. Arguments: name, size, seconds.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <map>
#include <random>
#include <string>
#include <unordered_map>
#include <vector>

static double cpu_seconds() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

// Waits for the recorder, repeats `batch`, and prints the CPU time of one of its operations.
template <class Batch> static void measure(double seconds, double operations, Batch batch) {
    puts("ready");
    fflush(stdout);
    getchar();
    double start = cpu_seconds(), done = 0;
    for (; cpu_seconds() - start < seconds; done += operations) {
        volatile auto sink = batch();
        (void)sink;
    }
    printf("%g\n", (cpu_seconds() - start) / done);
}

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
    measure(seconds, 1, [&] {
        size_t row = done / blocks / blocks % blocks * 64, column = done / blocks % blocks * 64, inner = done % blocks * 64;
        for (size_t i = row; i < row + 64; i++)
            for (size_t k = inner; k < inner + 64; k++)
                for (size_t j = column; j < column + 64; j++) c[i * size + j] += a[i * size + k] * b[k * size + j];
        return ++done;
    });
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
    };
    if (count != 4 || !kernels.count(arguments[1])) return 2;
    kernels.at(arguments[1])(atol(arguments[2]), atof(arguments[3]));
}
