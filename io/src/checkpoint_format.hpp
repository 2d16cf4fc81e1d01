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
class CheckpointArchive : public Archive {
public:
    const std::vector<ArchivedParam>& parameters() const final { return parameters_; }
    void require_listed(const Cell& cell) const final;

protected:
    CheckpointArchive(bool loading, std::span<const CheckpointPart> parts);
    ~CheckpointArchive() = default;

    void visit_part(const CheckpointPart& part);

    virtual void visit_cell(const std::string& name, Cell& cell) = 0;
    virtual void visit_mode(const std::string& name, Mode& mode) = 0;
    virtual void visit_constant(const std::string& name, Tensor& tensor) = 0;
    virtual void allow_older_role(const std::string& /*name*/, Cell&, bool /*may_be_absent*/) {}
    virtual void visit_unstated(const std::string& /*name*/, const char* /*advice*/) {}

private:
    class Survey;
    class Leaves;

    void visit_tree(TreeRef tree) final;

    std::vector<ArchivedParam> parameters_;
    CellMap<bool> listed_;
};

}  // namespace ebb::detail
