// Spins for 0.3 s of CPU time, and prints the percentage of it that short interruptions took.
// Longer gaps are other programs' turns, so a busy machine hardly changes the result.
#include <stdio.h>
#include <time.h>

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

int main(void) {
    double running = 0, interrupted = 0;
    for (double last = microseconds(), now; running < 3e5; last = now) {
        double gap = (now = microseconds()) - last;
        if (gap < 1) running += gap;
        else if (gap < 200) interrupted += gap;
    }
    printf("%f\n", 100 * interrupted / running);
}
