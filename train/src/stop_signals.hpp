#pragma once

namespace ebb::detail {

/// While any of these lives, SIGINT and SIGTERM only set a flag. SIGTERM is how mpirun passes on Ctrl-C, and how a
/// scheduler asks for its machine back. The last to end puts back the handlers that the first one found.
class StopSignals {
public:
    StopSignals();
    StopSignals(const StopSignals&) = delete;
    StopSignals& operator=(const StopSignals&) = delete;
    ~StopSignals();

    static bool caught();
};

}  // namespace ebb::detail
