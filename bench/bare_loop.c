// The least that a report by node must do: map a generated perf.data file and sum its samples, in one thread.
// It knows the generator's layout, and checks nothing.
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

// Words of the file's header, and of a sample.
enum { DATA_OFFSET = 5, DATA_SIZE = 6 };
enum { CPU = 5, PERIOD = 6, WEIGHT = 7, PHYSICAL = 9 };
enum { GROUPS = 64 };

int main(int argc, char **argv) {
    struct stat status;
    int fd = argc == 2 ? open(argv[1], O_RDONLY) : -1;
    if (fd < 0 || fstat(fd, &status) != 0) return 1;
    const char *file = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (file == MAP_FAILED) return 1;

    const uint64_t *header = (const uint64_t *)file;
    const char *at = file + header[DATA_OFFSET], *end = at + header[DATA_SIZE];
    uint64_t samples[GROUPS] = {0}, latency[GROUPS] = {0};
    while (at < end) {
        const struct perf_event_header *record = (const struct perf_event_header *)at;
        if (record->type == PERF_RECORD_SAMPLE) {
            const uint64_t *word = (const uint64_t *)at;
            unsigned group = (word[CPU] * 2 + (word[PHYSICAL] >> 36)) % GROUPS;
            samples[group] += 1;
            latency[group] += (uint32_t)word[WEIGHT] * word[PERIOD];
        }
        at += record->size;
    }
    for (int group = 0; group < GROUPS; group++) printf("%lu %lu\n", samples[group], latency[group]);
    return 0;
}
