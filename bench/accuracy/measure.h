// What the C++ workloads share: how they wait for the recorder and time themselves.
#pragma once
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <map>
#include <string>

constexpr int BATCH = 100000;

// A number below `limit`.
inline size_t draw(uint64_t &state, size_t limit) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 32) * limit >> 32;
}

inline double cpu_seconds() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

// Waits for the recorder, repeats `batch`, and prints the CPU time of one of its operations.
template <class Batch> void measure(double seconds, double operations, Batch batch) {
    puts("ready");
    fflush(stdout);
    getchar();
    double start = cpu_seconds(), done = 0;
    // Reading the clock is a system call, so small batches run several times between two readings.
    for (int repeats = 1 + 1e5 / operations; cpu_seconds() - start < seconds; done += repeats * operations)
        for (int repeat = 0; repeat < repeats; repeat++) {
            volatile auto sink = batch();
            (void)sink;
            asm volatile("" ::: "memory");
        }
    printf("%g\n", (cpu_seconds() - start) / done);
}

// Runs the workload that the arguments name, with their size and seconds.
inline int run(const std::map<std::string, void (*)(size_t, double)> &workloads, int count, char **arguments) {
    if (count != 4 || !workloads.count(arguments[1])) return 2;
    workloads.at(arguments[1])(atol(arguments[2]), atof(arguments[3]));
    return 0;
}
