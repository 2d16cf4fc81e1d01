#pragma once

#include "ebb/io/detail/growing_file.hpp"
#include "ebb/io/metrics.hpp"

namespace ebb::detail {

/// A new event file, which TensorBoard reads after those already in the folder. The caller holds the folder's lock.
class EventFile {
public:
    /// Readers are told to forget what came after `resume_step`.
    EventFile(const std::filesystem::path& folder, std::optional<Index> resume_step);

    void add(Index step, const std::vector<LoggedValue>& metrics);

private:
    GrowingFile file_;
};

}  // namespace ebb::detail
