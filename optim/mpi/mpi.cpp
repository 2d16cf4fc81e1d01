#include "ebb/mpi.hpp"

#include <mpi.h>

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "ebb/core/detail/base/cpu_quota.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/threads.hpp"

namespace ebb {

namespace {

void check(int status, const char* call) {
    if (status == MPI_SUCCESS) return;
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(status, text.data(), &length);
    detail::fail("{}: {}", call, text.data());
}

/// Calls `send(piece, count)` over `count` elements of `bytes` each, since MPI counts in an int.
template <class Send>
void in_pieces(void* data, std::size_t count, std::size_t bytes, const Send& send) {
    constexpr std::size_t limit = std::size_t{1} << 28;
    for (std::size_t done = 0; done < count; done += limit) {
        send(static_cast<char*>(data) + done * bytes, static_cast<int>(std::min(limit, count - done)));
    }
}

class MpiCommunicator final : public Communicator {
public:
    explicit MpiCommunicator(bool start) : started_(start) {
        if (start) {
            check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &thread_level_), "MPI_Init_thread");
            if (thread_level_ < MPI_THREAD_SERIALIZED) {
                MPI_Finalize();
                detail::fail(
                    "mpi_world: expected the thread level MPI_THREAD_SERIALIZED, and this MPI grants a lower one");
            }
            MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        }
        check(MPI_Query_thread(&thread_level_), "MPI_Query_thread");
        // A communicator of its own keeps ebb's messages, and its way with errors, apart from the program's.
        check(MPI_Comm_dup(MPI_COMM_WORLD, &ranks_), "MPI_Comm_dup");
        MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_RETURN);
        MPI_Comm_rank(ranks_, &rank_);
        MPI_Comm_size(ranks_, &size_);
    }
    MpiCommunicator(const MpiCommunicator&) = delete;
    MpiCommunicator& operator=(const MpiCommunicator&) = delete;
    ~MpiCommunicator() override {
        if (ended()) return;
        MPI_Comm_free(&ranks_);
        if (started_) MPI_Finalize();
    }

    int rank() const override { return rank_; }
    int size() const override { return size_; }

    void gather(const void* mine, void* all, std::size_t bytes) override {
        require_usable();
        if (bytes > std::numeric_limits<int>::max())
            detail::fail("World: cannot gather {} bytes from each rank", bytes);
        const int count = static_cast<int>(bytes);
        check(MPI_Allgather(mine, count, MPI_BYTE, all, count, MPI_BYTE, ranks_), "MPI_Allgather");
    }

    void broadcast(void* data, std::size_t bytes) override {
        require_usable();
        in_pieces(data, bytes, 1,
                  [&](void* piece, int count) { check(MPI_Bcast(piece, count, MPI_BYTE, 0, ranks_), "MPI_Bcast"); });
    }

    void sum(void* data, std::size_t elements, DType dtype) override {
        require_usable();
        if (!detail::is_floating(dtype)) detail::no_kernel_for(dtype);
        MPI_Datatype type = dtype == f32 ? MPI_FLOAT : MPI_DOUBLE;
        in_pieces(data, elements, detail::element_bytes(dtype), [&](void* piece, int count) {
            check(MPI_Allreduce(MPI_IN_PLACE, piece, count, type, MPI_SUM, ranks_), "MPI_Allreduce");
        });
    }

    static bool ended() {
        int flag = 0;
        MPI_Finalized(&flag);
        return flag != 0;
    }

    /// Shares this machine's cores among its ranks. A launcher may have bound each to some of them.
    void share_cores() const {
        MPI_Comm machine = MPI_COMM_NULL;
        check(MPI_Comm_split_type(ranks_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine), "MPI_Comm_split_type");
        int neighbours = 1;
        MPI_Comm_size(machine, &neighbours);
        const std::vector<int> cores = detail::allowed_cores();
        std::vector<unsigned char> used(most_cores);
        for (const int core : cores) used[core % most_cores] = 1;
        check(MPI_Allreduce(MPI_IN_PLACE, used.data(), most_cores, MPI_BYTE, MPI_BOR, machine), "MPI_Allreduce");
        MPI_Comm_free(&machine);
        const int own = static_cast<int>(cores.size()), all = static_cast<int>(std::count(used.begin(), used.end(), 1));
        const bool told = std::getenv("OMP_NUM_THREADS") != nullptr || thread_count() != detail::within_cpu_quota(own);
        if (!told) set_threads(std::max(1, std::min(own, detail::within_cpu_quota(all) / neighbours)));
        // OpenMP would pin the threads of every rank to the same first few cores.
        if (own * neighbours > all) {
            detail::run_in_parts(thread_count(), thread_count(), [&](Index, Index) { detail::run_on(cores); });
        }
    }

private:
    static constexpr int most_cores = 4096;

    void require_usable() const {
        if (ended()) detail::fail("World: MPI_Finalize was called before the World had ended");
        int is_main = 1;
        if (thread_level_ < MPI_THREAD_SERIALIZED) MPI_Is_thread_main(&is_main);
        if (is_main == 0)
            detail::fail(
                "World: expected MPI_THREAD_SERIALIZED for a call from another thread, and MPI was started with less");
    }

    int thread_level_ = MPI_THREAD_SINGLE;
    bool started_;
    MPI_Comm ranks_ = MPI_COMM_NULL;
    int rank_ = 0, size_ = 1;
};

/// Starting MPI without a launcher takes time and a helper process, for nothing.
bool launched() {
    constexpr std::array marks{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"};
    return std::any_of(marks.begin(), marks.end(), [](const char* mark) { return std::getenv(mark) != nullptr; });
}

}  // namespace

World mpi_world() {
    if (MpiCommunicator::ended()) detail::fail("mpi_world: MPI has ended, and a process can start it only once");
    int running = 0;
    MPI_Initialized(&running);
    if (running == 0 && !launched()) return {};
    auto communicator = std::make_unique<MpiCommunicator>(running == 0);
    communicator->share_cores();
    return World(std::move(communicator));
}

}  // namespace ebb
