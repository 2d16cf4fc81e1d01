#include <fmt/ranges.h>

#include <charconv>
#include <cstring>

#include "checkpoint_index.hpp"
#include "ebb/io/detail/weights.hpp"

namespace ebb {

namespace detail {
namespace {

/// Reads a number from the front of `text`, and drops it from there.
template <class Number>
bool consume(std::string_view& text, Number& number) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    text.remove_prefix(static_cast<std::size_t>(end - text.data()));
    return error == std::errc{};
}

template <class Number>
std::optional<Number> parse(std::string_view text) {
    Number number{};
    return consume(text, number) && text.empty() ? std::optional(number) : std::nullopt;
}

std::optional<bool> parse_choice(std::string_view text, std::string_view yes, std::string_view no) {
    return text == yes || text == no ? std::optional(text == yes) : std::nullopt;
}

std::optional<Rng> parse_generator(std::string_view text) {
    Rng::Words words{};
    for (std::uint64_t& word : words) {
        if (text.starts_with(' ')) text.remove_prefix(1);
        if (!consume(text, word)) return std::nullopt;
    }
    if (!text.empty() || words == Rng::Words{}) return std::nullopt;
    Rng rng;
    rng.set_state(words);
    return rng;
}

bool same_bits(const Tensor& a, const Tensor& b) {
    if (a.dtype() != b.dtype()) return same_bits(computable(a), computable(b));
    const std::size_t bytes = static_cast<std::size_t>(a.size()) * element_bytes(a.dtype());
    return bytes == 0 || std::memcmp(in<char>(a), in<char>(b), bytes) == 0;
}

bool is_widening(DType from, DType to) {
    return (from == bf16 && is_floating(to)) || (from == f32 && to == f64) || (from == u8 && to == i64);
}

/// Reads everything and notes every problem first. Only `commit` changes what the caller can see.
class Loader final : public CheckpointArchive {
public:
    Loader(const std::filesystem::path& path, std::span<const CheckpointPart> parts, const LoadOptions& options)
        : CheckpointArchive(true, parts), reader_("load", path), index_(reader_, options), options_(options) {
        for (const CheckpointPart& part : parts) read_part(part);
        for (const auto& entry : cells_) {
            const CellUpdate& update = entry.value;
            if (!update.found && !update.skipped) report(update.name, "is missing");
        }
        for (std::string& problem : index_.option_problems()) problems_.push_back(std::move(problem));
    }

    void commit() {
        if (problems_.size() == 1) reader_.file().fail("{}", problems_[0]);
        if (!problems_.empty()) {
            reader_.file().fail("{} problems, and nothing was loaded:\n  {}", problems_.size(),
                                fmt::join(problems_, "\n  "));
        }
        for (const auto& [cell, update] : cells_) {
            if (!update.skipped) cell->require_writable("load");
        }
        for (auto& [cell, update] : cells_) {
            if (update.skipped || !update.tensor) continue;
            cell->tensor = std::move(*update.tensor);
            cell->unused = false;
        }
        if (resumes_) {
            for (auto& [mode, training] : modes_) mode.set_training(training);
        }
        for (const auto& staged : staged_) staged->commit();
    }

private:
    /// A tied cell has several names, and one copy of it is enough.
    struct CellUpdate {
        State holder;
        std::string name;
        std::optional<Tensor> tensor{};
        bool found = false, skipped = false;
    };

    void read_part(const CheckpointPart& part) {
        const std::string name = full_name(part);
        if (!name.empty() && index_.skipped(name)) return;
        part_ = &part;
        const bool absent = !name.empty() && !index_.has(name);
        const std::size_t known_problems = problems_.size(), known_cells = cells_.size();
        try {
            visit_part(part);
            for (const std::string& extra : index_.take_rest(name)) report(extra, "is extra");
        } catch (const OutOfMemory&) {
            throw;
        } catch (const Error& error) {
            problems_.push_back(name.empty() ? error.what() : fmt::format("{}: {}", in_quotes(name), error.what()));
        }
        if (absent && (problems_.size() > known_problems || cells_.size() > known_cells)) {
            // One line says more than a line for each of its entries.
            problems_.resize(known_problems);
            problems_.push_back(
                fmt::format("the part {} is missing: the file has {}", in_quotes(part.name), index_.describe_parts()));
            for (auto entry = cells_.begin() + static_cast<Index>(known_cells); entry != cells_.end(); ++entry) {
                entry->value.found = true;
            }
        }
    }

    void report(const std::string& name, std::string_view problem) {
        problems_.push_back(fmt::format("{} {}", in_quotes(name), problem));
    }

    /// Sets `target` to `parser(text)`, if the file has a text that it accepts.
    template <class T, class Parser>
    void read_value(const std::string& name, T& target, std::string_view expected, const Parser& parser) {
        if (index_.skipped(name)) return;
        if (const std::string* text = index_.take_value(name)) {
            if (auto parsed = parser(*text)) {
                target = std::move(*parsed);
            } else {
                report(name, fmt::format("should be {}, and is {}", expected, in_quotes(*text)));
            }
        } else if (!index_.foreign() || in_a_part(name)) {
            report(name, "is missing");
        }
    }

    /// Nothing, and a problem noted, unless the entry can stand for `like`.
    std::optional<Tensor> read_like(const std::string& name, const StoredTensor& stored, const Tensor& like,
                                    Residence residence) {
        const std::optional<DType> from = stored.dtype();
        // Products read a bf16 matrix as it is. Vectors are small, and their layers compute with them in f32.
        const bool stays_bf16 = residence == Residence::file && from == bf16 && like.dtype() == f32 && like.rank() == 2;
        const DType to = stays_bf16 ? bf16 : like.dtype();
        const bool widens = from && is_widening(*from, to), rounds = from && !is_integral(to) && is_widening(to, *from);
        const bool shaped = stored.has_shape(like.shape());
        if (shaped && (from == to || widens || (rounds && options_.allow_rounding)))
            return cast(reader_.read(name, stored, from == to ? residence : Residence::memory), to);
        report(name, fmt::format("should be {} {}, and is {}{}", to, like.shape(), stored.describe(),
                                 shaped && rounds ? " (.allow_rounding accepts that)" : ""));
        return std::nullopt;
    }

    std::optional<Tensor> read_tensor(const std::string& name, const Tensor* like) {
        if (index_.skipped(name)) return std::nullopt;
        if (const StoredTensor* stored = index_.take_tensor(name)) {
            return like != nullptr ? read_like(name, *stored, *like, Residence::memory) : reader_.read(name, *stored);
        }
        report(name, "is missing");
        return std::nullopt;
    }

    CellUpdate& update_for(const std::string& name, Cell& cell) {
        if (CellUpdate* known = cells_.find(&cell)) return *known;
        CellUpdate& update = cells_.insert(&cell, {State{}, name});
        cell.retain(Cell::reference);
        point_at(update.holder, &cell);
        return update;
    }

    void visit_integer(std::int64_t& number, std::int64_t low, std::int64_t high) override {
        read_value(name_, number, fmt::format("an integer from {} to {}", low, high), [&](std::string_view text) {
            const auto parsed = parse<std::int64_t>(text);
            return parsed >= low && parsed <= high ? parsed : std::nullopt;
        });
    }
    void visit_unsigned(std::uint64_t& number) override {
        read_value(name_, number, "an integer of 0 or more", parse<std::uint64_t>);
    }
    void visit_number(double& number) override { read_value(name_, number, "a number", parse<double>); }
    void visit_generator(Rng& rng) override { read_value(name_, rng, "a generator's state", parse_generator); }
    void visit_flag(bool& flag) override {
        read_value(name_, flag, "true or false",
                   [](std::string_view text) { return parse_choice(text, "true", "false"); });
    }

    void visit_text(std::string& text) override {
        const StoredTensor* stored = index_.skipped(name_) ? nullptr : index_.take_tensor(name_);
        if (stored == nullptr)
            return read_value(name_, text, "", [](const std::string& found) { return std::optional(found); });
        if (stored->dtype() != u8) return report(name_, "should be a text, and is " + stored->describe());
        const std::vector<char> bytes = reader_.read(name_, *stored).to_vector<char>();
        text.assign(bytes.begin(), bytes.end());
    }

    void visit_tensor(Tensor& tensor, const Tensor* like) override {
        if (std::optional<Tensor> found = read_tensor(name_, like)) {
            tensor = std::move(*found);
        } else if (like != nullptr) {
            tensor = zeros_like(*like);
        }
    }

    void visit_constant(const std::string& name, Tensor& tensor) override {
        const std::optional<Tensor> found = read_tensor(name, &tensor);
        if (!found) return;
        if (in_copy_) {
            tensor = *found;
            return;
        }
        auto staged = std::make_unique<StagedCopy<Tensor>>(tensor);
        staged->copy = *found;
        stage(std::move(staged));
    }

    void visit_cell(const std::string& name, Cell& cell) override {
        CellUpdate& update = update_for(name, cell);
        update.skipped |= index_.skipped(name);
        const StoredTensor* stored = index_.take_tensor(name);
        // As in PyTorch, whose older files lack BatchNorm's count, as do those converted from other libraries.
        update.found |= index_.foreign() && ('.' + name).ends_with(".num_batches_tracked");
        if (stored == nullptr || update.skipped) return;
        update.found = true;
        const bool maps = options_.map && cell.frozen && !cell.is_state;
        std::optional<Tensor> found = read_like(name, *stored, cell.tensor, maps ? Residence::file : Residence::memory);
        if (found && !update.tensor) {
            update.name = name;
            update.tensor = std::move(found);
        } else if (found && !same_bits(*found, *update.tensor)) {
            report(name,
                   fmt::format("is tied to {}, and the file has different values for them", in_quotes(update.name)));
        }
    }

    void allow_older_role(const std::string& name, Cell& cell, bool may_be_absent) override {
        if (cell.is_state) index_.drop_kept_for(name);
        update_for(name, cell).found |= may_be_absent && !index_.foreign();
    }

    void visit_mode(const std::string& name, Mode& mode) override {
        if (index_.skipped(name) || !index_.has(name)) return;
        std::optional<bool> training;
        read_value(name, training, "train or eval",
                   [](std::string_view text) { return parse_choice(text, "train", "eval"); });
        if (training) modes_.emplace_back(mode, *training);
    }

    void note_optimiser() override { resumes_ = true; }

    void visit_unstated(const std::string& name, const char* advice) override {
        if (index_.foreign() && !index_.skipped(name)) report(name, advice);
    }

    bool present() override { return !index_.skipped(name_) && index_.has(name_); }
    std::int64_t length_limit() const override { return static_cast<std::int64_t>(index_.size()); }

    void stage(std::unique_ptr<Staged> staged) override {
        if (part_->is_const) fail("cannot load into a const object, other than its parameters and state");
        staged_.push_back(std::move(staged));
    }

    Shards reader_;
    CheckpointIndex index_;
    const LoadOptions& options_;
    const CheckpointPart* part_ = nullptr;
    CellMap<CellUpdate> cells_;
    std::vector<std::pair<Mode, bool>> modes_;
    bool resumes_ = false;  ///< An optimiser is being loaded. Otherwise the program's own choice of mode stays.
    std::vector<std::unique_ptr<Staged>> staged_;
    std::vector<std::string> problems_;
};

}  // namespace
}  // namespace detail

void load(const std::filesystem::path& path, const Checkpoint& checkpoint, const LoadOptions& options) {
    detail::Loader(path, checkpoint.parts_, options).commit();
}

std::map<std::string, Tensor> load_tensors(const std::filesystem::path& path, const LoadTensorsOptions& options) {
    detail::Shards shards("load_tensors", path);
    std::map<std::string, Tensor> tensors;
    for (const auto& [name, stored] : shards.header().tensors) {
        tensors[name] = options.map ? shards.read(name, stored, detail::Residence::file)
                                    : detail::computable(shards.read(name, stored));
    }
    return tensors;
}

std::vector<std::string> detail::tensor_names(const char* op, const std::filesystem::path& path) {
    const Shards shards(op, path);
    std::vector<std::string> names;
    for (const auto& entry : shards.header().tensors) names.push_back(entry.first);
    return names;
}

}  // namespace ebb
