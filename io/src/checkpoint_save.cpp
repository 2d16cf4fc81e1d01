#include <fmt/ranges.h>

#include "checkpoint_format.hpp"
#include "ebb/io/detail/weights.hpp"
#include "safetensors.hpp"

namespace ebb {

namespace detail {

/// A first pass that finds the parameters, so that an optimiser may come before its model.
class CheckpointArchive::Survey final : public Archive, private Visitor {
public:
    explicit Survey(CheckpointArchive& owner) : Archive(false), owner_(owner) {}

    void survey(const CheckpointPart& part) {
        name_ = full_name(part);
        part.visit(*this, part.object.get());
    }

    const std::vector<ArchivedParam>& parameters() const override { return none_; }

private:
    void visit_tree(TreeRef tree) override { tree.walk(*this); }

    void param(Param& param) override {
        Cell* const cell = &cell_of(param);
        if (owner_.listed_.find(cell) != nullptr) return;
        owner_.listed_.insert(cell, true);
        owner_.parameters_.push_back({join_names(name_, path()), cell});
    }

    CheckpointArchive& owner_;
    std::vector<ArchivedParam> none_;
};

/// Gives each leaf of one tree its full name.
class CheckpointArchive::Leaves final : public Visitor {
public:
    explicit Leaves(CheckpointArchive& owner) : owner_(owner) {}

    void param(Param& param) override { owner_.visit_cell(name(), cell_of(param)); }
    void state(State& state) override { owner_.visit_cell(name(), cell_of(state)); }
    void mode(Mode& mode) override { owner_.visit_mode(name(), mode); }
    void constant(Tensor& tensor) override { owner_.visit_constant(name(), tensor); }
    void older_role(Cell& cell, bool may_be_absent) override { owner_.allow_older_role(name(), cell, may_be_absent); }
    void unstated_option(const char* advice) override { owner_.visit_unstated(name(), advice); }

    /// Files of ebb 0.1 have no settings inside containers, so one that is missing keeps its value.
    void setting(FunctionRef<void(Archive&)> visit) override {
        std::string tree_name = std::exchange(owner_.name_, name());
        if (!owner_.loading() || owner_.present()) visit(owner_);
        owner_.name_ = std::move(tree_name);
    }

private:
    std::string name() const { return join_names(owner_.name_, path()); }

    CheckpointArchive& owner_;
};

void CheckpointArchive::visit_tree(TreeRef tree) {
    Leaves leaves(*this);
    tree.walk(leaves);
}

CheckpointArchive::CheckpointArchive(bool loading, std::span<const CheckpointPart> parts) : Archive(loading) {
    Survey survey(*this);
    for (const CheckpointPart& part : parts) survey.survey(part);
}

void CheckpointArchive::visit_part(const CheckpointPart& part) {
    name_ = full_name(part);
    part.visit(*this, part.object.get());
}

void CheckpointArchive::require_listed(const Cell& cell) const {
    if (listed_.find(&cell) != nullptr) return;
    fail("{} has state for a parameter of shape {} that is in none of the checkpoint's trees; add its tree",
         in_quotes(name_), cell.tensor.shape());
}

namespace {

class Saver final : public CheckpointArchive {
public:
    explicit Saver(std::span<const CheckpointPart> parts) : CheckpointArchive(false, parts) {
        for (const CheckpointPart& part : parts) {
            in_model_ = part.name.empty();
            visit_part(part);
        }
    }

    std::map<std::string, Tensor> tensors;
    // PyTorch's tools look for "format".
    Metadata metadata{{"format", "pt"}, {version_key, std::to_string(checkpoint_version)}};

private:
    void visit_integer(std::int64_t& number, std::int64_t, std::int64_t) override {
        put(name_, fmt::to_string(number));
    }
    void visit_unsigned(std::uint64_t& number) override { put(name_, fmt::to_string(number)); }
    // The shortest digits that read back as the same number.
    void visit_number(double& number) override { put(name_, fmt::to_string(number)); }
    void visit_flag(bool& flag) override { put(name_, flag ? "true" : "false"); }
    void visit_generator(Rng& rng) override { put(name_, fmt::format("{}", fmt::join(rng.state(), " "))); }
    void visit_mode(const std::string& name, Mode& mode) override { put(name, mode.training() ? "train" : "eval"); }

    void visit_text(std::string& text) override {
        if (is_utf8(text)) return put(name_, text);
        // JSON cannot hold it.
        put(name_, tensor(std::vector<std::uint8_t>(text.begin(), text.end()), u8));
    }

    void visit_tensor(Tensor& tensor, const Tensor*) override { put(name_, tensor); }
    void visit_constant(const std::string& name, Tensor& tensor) override { put(name, tensor); }
    // A tied cell is written under each of its names, as PyTorch's strict loading expects.
    void visit_cell(const std::string& name, Cell& cell) override { put(name, cell.tensor); }

    void put(const std::string& name, const Tensor& tensor) {
        require_usable(name, tensors.emplace(name, tensor).second);
    }
    void put(const std::string& name, const std::string& text) {
        require_usable(name, metadata.emplace(in_model_ ? std::string(model_value_prefix) + name : name, text).second);
    }

    void require_usable(const std::string& name, bool is_new) const {
        if (!is_new) fail("two entries have the name {}", in_quotes(name));
        if (in_model_ && in_a_part(name))
            fail("the model's path {} starts with the reserved '{}'", in_quotes(name), part_prefix);
    }

    bool in_model_ = false;
};

Saver gather_entries(const FileName& file, std::span<const CheckpointPart> parts) {
    try {
        return Saver(parts);
    } catch (const OutOfMemory&) {
        throw;
    } catch (const Error& error) {
        file.fail("{}", error.what());
    }
}

}  // namespace
}  // namespace detail

void Checkpoint::require_new_name(const std::string& name) const {
    if (name.empty() || name.find_first_of(".@") != std::string::npos) {
        detail::fail("Checkpoint::add: expected a name, without '.' or '@', got {}", detail::in_quotes(name));
    }
    for (const detail::CheckpointPart& part : parts_) {
        if (part.name == name) detail::fail("Checkpoint::add: there is already a part {}", detail::in_quotes(name));
    }
}

void save(const std::filesystem::path& path, const Checkpoint& checkpoint) {
    const detail::FileName file{"save", path};
    const detail::Saver entries = detail::gather_entries(file, checkpoint.parts_);
    write_safetensors(file, entries.tensors, entries.metadata);
}

void detail::save_tensors(const char* op, const std::filesystem::path& path,
                          const std::map<std::string, Tensor>& tensors) {
    write_safetensors({op, path}, tensors, {{"format", "pt"}});
}

}  // namespace ebb
