#pragma once

#include <filesystem>
#include <vector>

#include "ebb/core/detail/base/run_folder.hpp"

namespace examples {

using Paths = std::vector<std::filesystem::path>;

/// The folder that `--out` names. While this lives, no other run can start in it.
class OutputFolder {
public:
    explicit OutputFolder(const std::filesystem::path& folder)
        : folder_(folder), lock_(ebb::detail::claim_folder({"--out", folder})) {}

    /// Moves any earlier run into a numbered subfolder, and prints where. A run is its checkpoint, weights, metrics and
    /// pictures, and these other `outputs`, wherever they lie. `inputs` also stay in their places.
    void start_run(const Paths& outputs, const Paths& inputs) const;

private:
    std::filesystem::path folder_;
    ebb::detail::Descriptor lock_;
};

/// The same for one file that is about to be replaced.
void set_aside(const std::filesystem::path& file, const Paths& inputs);

}  // namespace examples
