// ebb's half of tools/check_data.py, which runs it in a folder that holds NumPy's archives.

#include <ebb/io.hpp>

using namespace ebb;

namespace {

/// Logs steps `first` to `last`, with a loss that tells which run did.
void log_run(int run, Index first, Index last, MetricsLogOptions options) {
    MetricsLog log("log", options);
    for (Index step = first; step <= last; ++step) {
        log.add(step, {{"loss", run + 0.25}});
        if (step % 100 == 0) log.add(step, {{"test/précision, %", static_cast<double>(step)}});
    }
}

}  // namespace

int main(int count, char**) {
    try {
        if (count > 1) {
            log_run(2, 201, 250, {.resume_step = 200});
            log_run(3, 251, 260, {});
            return 0;
        }
        write_npz("stored_again.npz", read_npz("deflated.npz"));
        write_npz("deflated_again.npz", read_npz("stored.npz"), {.compress = true});
        write_npz("empty_again.npz", read_npz("empty.npz"));
        log_run(1, 1, 320, {});
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
