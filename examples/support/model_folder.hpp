#pragma once

#include "support/run.hpp"

namespace examples {

/// Checks the folder that `--model` names, and keeps it with the run.
inline void pin_model(Run& run, const RunSettings& settings, std::string& folder) {
    if (!folder.empty()) folder = std::filesystem::weakly_canonical(std::filesystem::absolute(folder));
    run.pin("--model", folder);
    if (folder.empty()) throw ebb::Error("--model: expected a model's folder; docs/pretrained.md says how to get one");
    // A new run moves the earlier one's folders aside.
    if ((folder + '/').starts_with((std::filesystem::canonical(settings.out) / "").string())) {
        throw ebb::Error(fmt::format("--model: {} is inside --out; name another folder with --out", folder));
    }
}

}  // namespace examples
