// Functions whose true fields are known. Each `accesses` line lists all that the function below it may be said to
// access, outside its own stack frame. Every entry must be found, unless it ends in `?`.
// One that ends in `(gcc)` needs a variable that clang leaves out of its debug information.
#include <stdint.h>
#include <stdlib.h>

#define KEEP __attribute__((noinline))

struct header { struct order *next; uint32_t kind : 4, flags : 12; uint32_t length; };
typedef struct order { long id; struct header header; double price; int quantity; char note[84]; } order;
typedef struct { double x, y, z; } point;
struct mesh { long count; point corners[64]; float weights[64]; };
struct tree { long key; struct tree *left, *right; };
struct entry { struct entry *next; const char *key; union { long number; void *pointer; } value; };
struct table { long mask; struct entry **buckets; };
struct packet { int length; short port; uint64_t words[]; };
struct circle { int kind; float radius; };
struct label { int kind; int width; long height; };

point points[4096];
long totals[4096];

// accesses: order.price
KEEP double sum_prices(const order *orders, long count) {
    double sum = 0;
    for (long i = 0; i < count; i++)
        sum += orders[i].price;
    return sum;
}

// accesses: order.quantity order.header.next
KEEP long walk(order *first) {
    long sum = 0;
    for (order *at = first; at; at = at->header.next)
        sum += at->quantity;
    return sum;
}

// accesses: order.header.next order.id
KEEP long third_hop(order *first) { return first->header.next->header.next->header.next->id; }

// accesses: order.header.kind|flags
KEEP int flags_of(const order *orders, long i) { return orders[i].header.flags; }

// accesses: int order.price order.id
KEEP double gather(const order *orders, const int *indices, long count) {
    double sum = 0;
    for (long i = 0; i < count; i++)
        sum += orders[indices[i]].price * orders[indices[i] + 1].id;
    return sum;
}

// accesses: mesh.corners[].y mesh.weights
KEEP double weigh(const struct mesh *mesh, int i, int j) { return mesh->corners[i].y * mesh->weights[j]; }

// accesses: tree.key tree.left? tree.right? tree?
KEEP struct tree *find(struct tree *node, long key) {
    while (node && node->key != key)
        node = key < node->key ? node->left : node->right;
    return node;
}

// accesses: table.mask table.buckets entry* entry.key entry.next entry.value char
KEEP long look_up(struct table *table, long hash, char initial) {
    for (struct entry *entry = table->buckets[hash & table->mask]; entry; entry = entry->next)
        if (entry->key[0] == initial)
            return entry->value.number;
    return 0;
}

// accesses: packet.length packet.words
KEEP uint64_t last_word(const struct packet *packet) { return packet->words[packet->length - 1]; }

// accesses: point.z long
KEEP double from_globals(int i, int j) { return points[i].z * totals[j]; }

// accesses: double float
KEEP void widen(double *restrict to, const float *restrict from, long count) {
    for (long i = 0; i < count; i++)
        to[i] += from[i];
}

// One branch's cast says nothing about the other's.
// accesses: circle.radius label.height?
KEEP long extent(void *shape, int is_circle) {
    if (is_circle) {
        struct circle *circle = shape;
        return circle->radius;
    }
    return ((struct label *)shape)->height;
}

// Going from a member to the record around it leaves the member's type behind.
// accesses: order.price? order.id?
KEEP double owner_price(struct header *header) {
    return ((order *)((char *)header - 8))->price + ((order *)((char *)header - 8))->id;
}

// accesses: order.quantity(gcc)
KEEP int by_bytes(char *pool, long offset) {
    order *found = (order *)(pool + offset);
    return found->quantity;
}

KEEP order *newest(order *orders, long count) { return count > 3 ? orders + count - 1 : orders + rand() % 2; }

// accesses: order.price
KEEP double newest_price(order *orders, long count) { return newest(orders, count)->price; }

// accesses: order.id order.price order.quantity order.header.length order.note
KEEP long by_case(order *orders, long count, int which) {
    long sum = 0;
    for (long i = 0; i < count; i++)
        switch ((which + i) % 7) {
        case 0: sum += orders[i].id; break;
        case 1: sum ^= (long)orders[i].price; break;
        case 2: sum -= orders[i].quantity; break;
        case 3: sum *= orders[i].header.length; break;
        case 4: sum |= orders[i].note[which]; break;
        case 5: sum += rand(); break;
        }
    return sum;
}

struct slab { long used; char bytes[]; };

// An array of bytes is only the storage for what the code puts there.
// accesses: point.y(gcc) slab.bytes?
KEEP double in_slab(struct slab *slab, long i) {
    point *stored = (point *)slab->bytes;
    return stored[i].y;
}

// An interpreter, in which every handler can follow every other.
#define FOUR(each, n) each(n##0) each(n##1) each(n##2) each(n##3)
#define SIXTEEN(each, n) FOUR(each, n##0) FOUR(each, n##1) FOUR(each, n##2) FOUR(each, n##3)
#define ALL(each) SIXTEEN(each, 1) SIXTEEN(each, 2) SIXTEEN(each, 3) SIXTEEN(each, 4)
#define LABEL(n) &&op##n,
#define HANDLER(n) op##n: if (!at) return sum; sum = sum * n + at->id; at = at->header.next; goto *handlers[sum & 63];
// accesses: order.id order.header.next void*?
KEEP long interpret(order *at, long sum) {
    static void *const handlers[] = {ALL(LABEL)};
    ALL(HANDLER)
}

int main(void) { return 0; }
