#include "support/ranks.hpp"

#include <cstdio>
#include <cstdlib>
#include <exception>

#include "support/main.hpp"

#ifdef EBB_WITH_MPI
#include "ebb/mpi.hpp"
#endif

namespace examples {

namespace {

ebb::World join_world() {
#ifdef EBB_WITH_MPI
    return ebb::mpi_world();
#else
    // Left alone, each copy would train by itself and overwrite the others' files.
    const char* ranks = std::getenv("OMPI_COMM_WORLD_SIZE");
    if (ranks != nullptr && std::string_view(ranks) != "1") {
        throw ebb::Error("started by mpirun, but built without MPI: configure with -DEBB_MPI=ON");
    }
    return {};
#endif
}

/// Ranks that have all failed meet here. Any that are elsewhere make the call throw.
bool all_failed(ebb::World& world) {
    try {
        return world.sum(1) == world.size();
    } catch (const ebb::Error&) {
        return false;
    }
}

void run_rank(ebb::World& world, const std::function<void(ebb::World&)>& body) {
    try {
        if (!world.is_root() && std::freopen("/dev/null", "w", stdout) == nullptr) throw ebb::Error("no /dev/null");
        body(world);
    } catch (const std::exception& error) {
        if (!all_failed(world)) throw ebb::Error(fmt::format("rank {}: {}", world.rank(), error.what()));
        if (world.is_root()) throw;
        throw Exit{1};
    }
}

}  // namespace

int run_ranks(const std::function<void(ebb::World&)>& body) {
    return run_main([&] {
        ebb::World world = join_world();
        // The error is printed while the world lives: once any rank has left, mpirun may kill the rest.
        throw Exit{run_main([&] { run_rank(world, body); })};
    });
}

}  // namespace examples
