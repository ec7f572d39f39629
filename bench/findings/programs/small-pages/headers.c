// Follows a chain through the headers of 4 KiB disk blocks. The change: madvise(MADV_HUGEPAGE).
#include <sys/mman.h>

#include "../common.h"

enum { BLOCK_WORDS = 512 };

// The headers lie at different places in their blocks, so that they spread over the cache's sets.
static size_t header(size_t block) { return block * BLOCK_WORDS + block / 64 % 64 * 8; }

KERNEL size_t follow(const size_t *words, size_t hops) {
    size_t at = 0;
    while (hops--)
        at = words[at];
    return at;
}

int main(int argc, char **argv) {
    Variant run = variant(argc, argv);
    size_t blocks = 32768 / run.shrink, bytes = blocks * BLOCK_WORDS * sizeof(size_t);
    size_t *words = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (run.fixed)
        madvise(words, bytes, MADV_HUGEPAGE);
    for (size_t block = 0; block < blocks; block++)
        words[header(block)] = header((block * 6364136223846793005u + 1442695040888963407u) % blocks);
    printf("%zu\n", follow(words, run.shrink > 1 ? 100000001 : 30000001));
}
