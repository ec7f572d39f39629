// One thread counts requests while another checks a limit that lies beside the count. The change: alignas(64).
#include "../common.h"
#include <atomic>
#include <thread>

template <size_t Alignment> struct alignas(128) Limiter {
    std::atomic<uint64_t> limit{1u << 31};
    alignas(Alignment) std::atomic<uint64_t> requests{0};
};

template <class Shared> KERNEL void count_requests(Shared &shared) {
    for (long i = 0; i < 60000000; i++)
        shared.requests.fetch_add(1, std::memory_order_relaxed);
}

template <class Shared> KERNEL uint64_t count_refused(const Shared &shared) {
    uint64_t state = 1, refused = 0;
    for (long i = 0; i < 400000000; i++)
        refused += next_random(&state) > shared.limit.load(std::memory_order_relaxed);
    return refused;
}

template <class Shared> uint64_t serve(bool in_turn) {
    static Shared shared;
    std::thread counter([] { count_requests(shared); });
    if (in_turn)
        counter.join();
    uint64_t refused = count_refused(shared);
    if (!in_turn)
        counter.join();
    return refused + shared.requests;
}

int main(int argc, char **argv) {
    Variant run = variant(argc, argv);
    printf("%lu\n", run.fixed ? serve<Limiter<64>>(false) : serve<Limiter<8>>(run.shrink > 1));
}
