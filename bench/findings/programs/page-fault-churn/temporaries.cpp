// Each step makes several temporary vectors, and glibc gives their memory back to the kernel in between.
// The change: glibc's trim and mmap thresholds, which check_findings.py sets.
#include <numeric>
#include <vector>

#include "../common.h"

KERNEL double step(size_t cells, double force) {
    std::vector<double> x(cells, force), y(cells, 2 * force), z(cells, 3 * force), sum(cells);
    for (size_t i = 0; i < cells; i++)
        sum[i] = x[i] + y[i] * z[i];
    return sum[cells / 2];
}

int main(int argc, char **argv) {
    Variant run = variant(argc, argv);
    double total = 0;
    for (size_t i = 0; i < 400 * run.shrink * (run.shrink > 1 ? 4 : 1); i++)
        total += step((1 << 17) / run.shrink, double(i % 5));
    printf("%g\n", total);
}
