// Warnings of parameters that are read but not trained or saved. Each may be meant, so none is an error.

#include "trees/warnings.hpp"

#include "ebb/core/log.hpp"
#include "ebb/core/params.hpp"

namespace ebb::detail {
namespace {

/// Whether this is the first warning of its kind about `cell`, so that a loop logs it once.
bool is_news(Cell& cell, unsigned char kind) {
    return (cell.warnings.load(std::memory_order_relaxed) & kind) == 0 &&
           (cell.warnings.fetch_or(kind, std::memory_order_relaxed) & kind) == 0;
}

constexpr unsigned char stale = 1, blended_with_itself = 2, unsaved = 4;

}  // namespace

void warn_if_stale(const Params& parameters, const Grads& gradients) {
    const std::string* first = nullptr;
    auto name = parameters.names().begin();
    for (const Param& param : parameters) {
        Cell& cell = cell_of(param);
        if (find_gradient(gradients, cell)->unused && !cell.frozen && is_news(cell, stale) && first == nullptr) {
            first = &*name;
        }
        ++name;
    }
    if (first == nullptr) return;
    write_log(LogLevel::warning,
              fmt::format("Params: the loss did not use \"{}\", and read a trainable Param that is not in this Params. "
                          "If a layer was replaced, call params again; if that Param is not to be trained, freeze it",
                          *first));
}

void warn_if_shared(const char* op, TreeRef to, std::span<const CellPair> pairs) {
    const Cell* first = nullptr;
    for (const auto& [ours, theirs] : pairs) {
        if (ours == theirs && !ours->frozen && is_news(*ours, blended_with_itself) && first == nullptr) first = ours;
    }
    if (first == nullptr) return;
    write_log(LogLevel::warning,
              fmt::format("{}: both trees hold the same cell at \"{}\", so it does not change. Copying a model shares "
                          "its cells: make the second one with clone",
                          op, path_of(first, to).value_or("")));
}

void warn_of_pointer(std::atomic<bool>& warned, const char* fields) {
    if (warned.exchange(true)) return;
    const std::string owner = fields != nullptr ? fmt::format("a struct with EBB_FIELDS({})", fields) : "a layer";
    write_log(LogLevel::warning,
              fmt::format("{} points to parameters that are not in its tree, and so are neither trained nor saved. "
                          "Hold them by value, shared_ptr or unique_ptr to their own type, and list that member in "
                          "EBB_FIELDS",
                          owner));
}

void warn_if_unsaved(TreeRef tree, CopyWatcher& watcher) {
    for_each_param(
        tree, [&](Param& param, const Visitor&) { watcher.note_listed(cell_of(param)); }, &watcher);
    for (const auto& [cell, listed] : watcher.cells) {
        if (listed != nullptr || cell->frozen || !is_news(*cell, unsaved)) continue;
        write_log(LogLevel::warning,
                  fmt::format("Checkpoint: a Param of shape {} is in the model but not in its tree, and so is neither "
                              "saved nor loaded: list its member in EBB_FIELDS, or freeze it",
                              cell->tensor.shape()));
    }
}

}  // namespace ebb::detail
