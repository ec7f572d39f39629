// Look-ups in the standard containers. See shapes.c for the `accesses` lines, in which `*` matches any text.
// With a container's name and a size as arguments, it looks up random keys for about half a second.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#define KEEP extern "C" __attribute__((noinline))

struct Keyed { long id; };
struct Order : Keyed { double price; int quantity; char note[44]; };
namespace shop {
struct Counters { std::atomic<long> hits; std::vector<Order> orders; };
}

// accesses: Order.price std::pair<*,Order>.first std::_Rb_tree_node*? std::map<*?
KEEP double in_map(const std::map<long, Order> &orders, long key) {
    auto found = orders.find(key);
    return found == orders.end() ? 0 : found->second.price;
}

// accesses: Order.quantity std::pair<*,Order>.first std::__detail::_Hash_node* std::unordered_map<*
KEEP int in_unordered_map(const std::unordered_map<long, Order> &orders, long key) {
    auto found = orders.find(key);
    return found == orders.end() ? 0 : found->second.quantity;
}

// accesses: Order.id std::vector<Order*
KEEP long in_vector(const std::vector<Order> &orders, long index) { return orders[index].id; }

// accesses: shop::Counters.hits shop::Counters.orders Order.price
KEEP double count_all(shop::Counters &counters) {
    double sum = 0;
    for (const Order &order : counters.orders)
        sum += order.price;
    counters.hits++;
    return sum;
}

template <class Use> static void repeat(long count, Use use) {
    unsigned long random = 1;
    double sum = 0;
    for (std::clock_t start = std::clock(); std::clock() - start < CLOCKS_PER_SEC / 2;)
        for (int i = 0; i < 10000; i++) {
            random = random * 6364136223846793005 + 1442695040888963407;
            sum += use((random >> 33) % count);
        }
    std::printf("%f\n", sum);
}

int main(int, char **arguments) {
    std::string kind = arguments[1];
    long count = std::atol(arguments[2]);
    if (kind == "map") {
        std::map<long, Order> orders;
        for (long i = 0; i < count; i++)
            orders[i].price = i;
        repeat(count, [&](long key) { return orders.find(key)->second.price; });
    } else if (kind == "unordered_map") {
        std::unordered_map<long, Order> orders;
        for (long i = 0; i < count; i++)
            orders[i * 7919].quantity = i;
        repeat(count, [&](long key) { return orders[key * 7919].quantity; });
    } else {
        std::vector<Order> orders(count);
        repeat(count, [&](long key) { return orders[key].id + orders[count - 1 - key].quantity; });
    }
}
