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

int main(int count, char **arguments) {
    if (count != 4) return 2;
    std::string name = arguments[1];
    size_t size = atol(arguments[2]);
    double seconds = atof(arguments[3]);
    if (name == "map") {
        look_up<std::map<uint64_t, uint64_t>>(size, seconds);
    } else if (name == "unordered-map") {
        look_up<std::unordered_map<uint64_t, uint64_t>>(size, seconds);
    } else if (name == "sum") {
        std::vector<double> values(size, 0.1);
        measure(seconds, size, [&] {
            double sum = 0;
            for (double value : values) sum += value;
            return sum;
        });
    } else if (name == "multiply") {
        std::vector<double> a(size * size, 0.1), b(a), c(a);
        measure(seconds, size * size * size, [&] {
            for (size_t i = 0; i < size; i++)
                for (size_t k = 0; k < size; k++)
                    for (size_t j = 0; j < size; j++) c[i * size + j] += a[i * size + k] * b[k * size + j];
            return c[0];
        });
    } else {
        return 2;
    }
}
