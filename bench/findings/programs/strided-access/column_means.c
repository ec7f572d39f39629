// Sums each column of a matrix that is stored by rows. The change: the loops are swapped.
#include "../common.h"

KERNEL void by_columns(const double *matrix, size_t rows, size_t columns, double *sums) {
    for (size_t column = 0; column < columns; column++)
        for (size_t row = 0; row < rows; row++)
            sums[column] += matrix[row * columns + column];
}

KERNEL void by_rows(const double *matrix, size_t rows, size_t columns, double *sums) {
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < columns; column++)
            sums[column] += matrix[row * columns + column];
}

int main(int argc, char **argv) {
    Variant run = variant(argc, argv);
    size_t rows = 65536 / run.shrink, columns = 300;
    double *matrix = malloc(rows * columns * sizeof *matrix), *sums = calloc(columns, sizeof *sums);
    for (size_t i = 0; i < rows * columns; i++)
        matrix[i] = (double)(i % 7);
    for (size_t pass = 0; pass < 12 * run.shrink; pass++)
        (run.fixed ? by_rows : by_columns)(matrix, rows, columns, sums);
    printf("%g\n", sums[5]);
}
