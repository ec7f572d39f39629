// What the C and C++ programs share. Each takes one argument: `before` has the fault, `after` has the advised change and
// prints the same result, and `small` is `before` on data that fits the caches, or with threads that take turns.
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Keeps a function out of its caller, and its calls from being merged.
#define KERNEL __attribute__((noipa))

typedef struct {
    bool fixed;
    // The data is this many times smaller, and is gone through this many times more often.
    size_t shrink;
} Variant;

static inline Variant variant(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "before";
    Variant chosen = {strcmp(name, "after") == 0, strcmp(name, "small") == 0 ? 1024u : 1u};
    return chosen;
}

// 32 random bits, from Knuth's MMIX generator.
static inline uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*state >> 32);
}
