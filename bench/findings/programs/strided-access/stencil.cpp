// Smooths a grid with the loops in Fortran's order. The change: the loops are swapped.
#include <vector>

#include "../common.h"

using Grid = std::vector<float>;

inline void smooth_cell(const Grid &from, Grid &to, size_t at) { to[at] = (from[at - 1] + from[at] + from[at + 1]) / 4; }

KERNEL void smooth_down(const Grid &from, Grid &to, size_t width) {
    for (size_t x = 1; x + 1 < width; x++)
        for (size_t at = x; at < from.size(); at += width)
            smooth_cell(from, to, at);
}

KERNEL void smooth_across(const Grid &from, Grid &to, size_t width) {
    for (size_t row = 0; row < from.size(); row += width)
        for (size_t x = 1; x + 1 < width; x++)
            smooth_cell(from, to, row + x);
}

int main(int argc, char **argv) {
    Variant run = variant(argc, argv);
    size_t width = 520;
    Grid from(width * (65536 / run.shrink), 1.0f), to(from.size());
    for (size_t pass = 0; pass < 3 * run.shrink; pass++)
        (run.fixed ? smooth_across : smooth_down)(from, to, width);
    printf("%g\n", to[width + 5]);
}
