// Relaxes a field toward its target in many steps. The change: each block takes all the steps while it is cached.
#include <vector>

#include "../common.h"

KERNEL void relax(double *__restrict field, const double *__restrict target, size_t count) {
    for (size_t i = 0; i < count; i++)
        field[i] += 0.01 * (target[i] - field[i]);
}

int main(int argc, char **argv) {
    Variant run = variant(argc, argv);
    std::vector<double> field((1 << 24) / run.shrink), target(field.size(), 3.0);
    size_t block = run.fixed ? 1 << 12 : field.size();
    for (size_t start = 0; start < field.size(); start += block)
        for (size_t step = 0; step < 100 * run.shrink; step++)
            relax(&field[start], &target[start], block);
    printf("%g\n", field[5]);
}
