// Counts the overdrawn accounts. The change: the balances get an array of their own.
#include "../common.h"

typedef struct {
    char owner[120];
    int32_t balance;
    char address[68];
} Account;

KERNEL size_t overdrawn(const Account *accounts, size_t count) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += accounts[i].balance < 0;
    return found;
}

KERNEL size_t overdrawn_split(const int32_t *balances, size_t count) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += balances[i] < 0;
    return found;
}

int main(int argc, char **argv) {
    Variant run = variant(argc, argv);
    size_t count = (1 << 20) / run.shrink, found = 0;
    Account *accounts = calloc(count, sizeof *accounts);
    int32_t *balances = calloc(count, sizeof *balances);
    uint64_t state = 1;
    for (size_t i = 0; i < count; i++)
        accounts[i].balance = balances[i] = (int32_t)next_random(&state);
    for (size_t pass = 0; pass < 200 * run.shrink; pass++)
        found += run.fixed ? overdrawn_split(balances, count) : overdrawn(accounts, count);
    printf("%zu\n", found);
}
