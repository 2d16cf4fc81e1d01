#pragma once

// What ebb adds to safetensors, as docs/checkpoints.md specifies it. Files in the wild depend on every name here.

#include <span>

#include "ebb/core/detail/tape/cell_map.hpp"
#include "ebb/io/checkpoint.hpp"

namespace ebb::detail {

inline constexpr int checkpoint_version = 1;
inline constexpr const char* version_key = "ebb.version";

/// Starts the name of all that is not the model's, tensor or value.
inline constexpr std::string_view part_prefix = "ebb/";
/// Starts the metadata key of a value of the model, such as a mode.
inline constexpr std::string_view model_value_prefix = "ebb.model/";

inline bool in_a_part(std::string_view name) { return name.starts_with(part_prefix); }

inline std::string full_name(const CheckpointPart& part) {
    return part.name.empty() ? "" : std::string(part_prefix) + part.name;
}

inline std::string join_names(std::string_view outer, std::string_view inner) {
    return std::string(outer).append(outer.empty() || inner.empty() ? "" : ".").append(inner);
}

/// What saving and loading share: they meet each leaf of each tree by its full name, and know all the parameters.
class CheckpointArchive : public Archive, public Visitor {
public:
    const std::vector<ArchivedParam>& parameters() const final { return parameters_; }
    void require_listed(const Cell& cell) const final;

    /// For the cell that the walk is at, which an older file may have had in another role: if it is a `State`, what an
    /// optimiser kept for it is dropped; and with `may_be_absent` it keeps its value if the file lacks it.
    virtual void allow_older_role(Cell&, bool /*may_be_absent*/) {}

protected:
    CheckpointArchive(bool loading, std::span<const CheckpointPart> parts);
    ~CheckpointArchive() = default;

    void visit_part(const CheckpointPart& part);

    virtual void visit_cell(const std::string& name, Cell& cell) = 0;
    virtual void visit_mode(const std::string& name, Mode& mode) = 0;
    virtual void visit_constant(const std::string& name, Tensor& tensor) = 0;

private:
    class Survey;

    void visit_tree(TreeRef tree) final { tree.walk(*this); }
    void param(Param& param) final { visit_cell(join_names(name_, path()), cell_of(param)); }
    void state(State& state) final { visit_cell(join_names(name_, path()), cell_of(state)); }
    void mode(Mode& mode) final { visit_mode(join_names(name_, path()), mode); }
    void constant(Tensor& tensor) final { visit_constant(join_names(name_, path()), tensor); }

    std::vector<ArchivedParam> parameters_;
    CellMap<bool> listed_;
};

}  // namespace ebb::detail
