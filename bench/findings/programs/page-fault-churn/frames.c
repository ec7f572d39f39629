// Allocates a buffer for each frame, and frees it. The change: one buffer serves all frames.
#include "../common.h"

KERNEL uint64_t render(uint8_t *pixels, size_t bytes, size_t frame) {
    memset(pixels, (int)frame, bytes);
    return pixels[frame % bytes];
}

int main(int argc, char **argv) {
    Variant run = variant(argc, argv);
    size_t bytes = (48 << 20) / run.shrink;
    uint8_t *kept = malloc(bytes);
    uint64_t total = 0;
    for (size_t frame = 0; frame < 40 * run.shrink * (run.shrink > 1 ? 10 : 1); frame++) {
        uint8_t *pixels = run.fixed ? kept : malloc(bytes);
        total += render(pixels, bytes, frame);
        if (!run.fixed)
            free(pixels);
    }
    printf("%lu\n", total);
}
