// Two threads copy one shared_ptr for each request. The change: each thread has its own copy of the settings.
#include "../common.h"
#include <memory>
#include <thread>

struct Settings {
    char name[256];
    uint64_t weight = 3;
};

KERNEL uint64_t handle(std::shared_ptr<const Settings> settings, uint32_t request) {
    return request % 100 * settings->weight;
}

KERNEL uint64_t serve(std::shared_ptr<const Settings> settings, bool has_own_copy) {
    if (has_own_copy)
        settings = std::make_shared<Settings>(*settings);
    uint64_t state = 1, total = 0;
    for (long i = 0; i < 20000000; i++)
        total += handle(settings, next_random(&state));
    return total;
}

int main(int argc, char **argv) {
    Variant run = variant(argc, argv);
    auto settings = std::make_shared<const Settings>();
    uint64_t theirs = 0;
    std::thread other([&] { theirs = serve(settings, run.fixed); });
    if (run.shrink > 1)
        other.join();
    uint64_t ours = serve(settings, run.fixed);
    if (run.shrink == 1)
        other.join();
    printf("%lu\n", ours + theirs);
}
