// Moves particles along one axis. The change: the two hot fields get a struct of their own.
#include <vector>

#include "../common.h"

struct Particle {
    double position, velocity;
    double history[14];
};

struct Motion {
    double position, velocity;
};

template <class Body> KERNEL void advance(std::vector<Body> &bodies, double step) {
    for (Body &body : bodies)
        body.position += step * body.velocity;
}

int main(int argc, char **argv) {
    Variant run = variant(argc, argv);
    std::vector<Particle> particles((1 << 20) / run.shrink, Particle{0, 2, {}});
    std::vector<Motion> motions(particles.size(), Motion{0, 2});
    for (size_t pass = 0; pass < 200 * run.shrink; pass++)
        run.fixed ? advance(motions, 0.5) : advance(particles, 0.5);
    printf("%g\n", run.fixed ? motions[7].position : particles[7].position);
}
