// Makes the next batch while the caller works on this one. It is a guess: the batch is used only if the caller would
// have made the very same.

#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/log.hpp"
#include "ebb/io/batches.hpp"

namespace ebb::detail {

class Prefetcher {
public:
    explicit Prefetcher(BatchMaker make) : make_(std::move(make)) {}
    Prefetcher(const Prefetcher&) = delete;
    Prefetcher& operator=(const Prefetcher&) = delete;
    ~Prefetcher() {
        if (!worker_.joinable()) return;
        wait_for_idle();
        announce(State::closed);
        worker_.join();
    }

    /// Whether this process is a child of `fork`, which has a copy of the worker's state and not the worker.
    bool is_orphan() const { return process_ != 0 && process_ != ::getpid(); }

    std::shared_ptr<void> take(const BatchPass& pass) {
        // Going on would read a data set that the worker may have left half way through a batch, or locked.
        if (is_orphan()) {
            fail(
                "batches: this loop prefetches on a thread that a child of fork does not have; fork before the loop, "
                "or leave out .prefetch");
        }
        wait_for_idle();
        std::optional<Guess> guess = std::exchange(guess_, std::nullopt);
        // Another thread could not record on this one's tape, or show ops to its tracer.
        if (recorder.call != nullptr || is_tracing()) return make_(pass);

        const bool usable = guess && guess->pass.batch == pass.batch && adopt_draws(*guess);
        if (usable && guess->error) std::rethrow_exception(guess->error);
        std::shared_ptr<void> batch = usable ? std::move(guess->batch) : make_(pass);
        if (pass.batch + 1 < pass.batch_count && *pass.prefetch) start_after(pass);
        return batch;
    }

private:
    enum class State { idle, busy, closed };

    struct Guess {
        BatchPass pass;
        Rng before, after{};  ///< The caller's generator, and what the data set made of a copy.
        std::shared_ptr<void> batch{};
        std::exception_ptr error{};
    };

    /// Moves the caller's generator on as the batch would have. False if the caller has taken those draws since.
    static bool adopt_draws(const Guess& guess) {
        if (guess.after == guess.before) return true;
        if (default_rng() == guess.before) {
            default_rng() = guess.after;
            return true;
        }
        *guess.pass.prefetch = false;
        write_log(LogLevel::warning,
                  "batches: prefetch is off, since the data set and the loop both draw from default_rng(); give the "
                  "data set batch(rows, Rng&)");
        return false;
    }

    void start_after(BatchPass pass) {
        if (!worker_.joinable()) {
            worker_ = std::thread([this, cores = allowed_cores()] { work(cores); });
            process_ = ::getpid();
        }
        ++pass.batch;
        guess_ = Guess{std::move(pass), default_rng()};
        announce(State::busy);
    }

    void work(const std::vector<int>& cores) {
        const Scoped serial(thread_context.serial, true);
        run_on(cores);
        while (wait_while(State::idle) == State::busy) {
            default_rng() = guess_->before;
            try {
                guess_->batch = make_(guess_->pass);
            } catch (...) {
                guess_->error = std::current_exception();
            }
            guess_->after = default_rng();
            announce(State::idle);
        }
    }

    void wait_for_idle() { wait_while(State::busy); }

    State wait_while(State unwanted) {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return state_ != unwanted; });
        return state_;
    }

    void announce(State state) {
        const std::lock_guard lock(mutex_);
        state_ = state;
        changed_.notify_one();
    }

    BatchMaker make_;
    std::optional<Guess> guess_;  ///< The worker's while it is busy, and otherwise the caller's.
    State state_ = State::idle;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::thread worker_;
    pid_t process_ = 0;  ///< Where the worker runs, once it has started.
};

std::shared_ptr<Prefetcher> make_prefetcher(BatchMaker make) {
    // An orphan is never destroyed: its destructor would wait for the worker.
    const auto destroy = [](const Prefetcher* prefetcher) {
        if (!prefetcher->is_orphan()) delete prefetcher;
    };
    return {new Prefetcher(std::move(make)), destroy};
}

std::shared_ptr<void> take_prefetched(Prefetcher& prefetcher, const BatchPass& pass) { return prefetcher.take(pass); }

}  // namespace ebb::detail
