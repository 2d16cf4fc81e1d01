#include "export/limits.hpp"
#include "files/files.hpp"
#include "import/program.hpp"

namespace ebb::detail::onnx {
namespace {

constexpr const char* batch_axis = "batch";

/// Whether two results of one computation are the same but for rounding.
bool agree(const Tensor& a, const Tensor& b) {
    if (a.shape() != b.shape() || a.dtype() != b.dtype()) return false;
    if (!is_floating(a.dtype()) || a.size() == 0) return identical(a, b);
    // Attributes are f32, also in a graph of f64.
    const Real allowed = (a.dtype() == f32 ? 1e-3 : 1e-5) * max(where(isfinite(b), abs(b), 0));
    return all_true((a == b) | (isnan(a) & isnan(b)) | (abs(a - b) <= allowed));
}

std::vector<std::string> port_names(const std::vector<std::string>& given, const char* kind, std::size_t count) {
    if (!given.empty() && given.size() != count)
        fail("expected a name for each of {} {}s, got {}", count, kind, given.size());
    std::vector<std::string> names = given;
    while (names.size() < count) names.push_back(count == 1 ? kind : fmt::format("{}_{}", kind, names.size()));
    return names;
}

/// The inputs, with a name for each free axis.
std::vector<OnnxValue> input_ports(const Tensors& examples, const OnnxOptions& options) {
    if (examples.empty()) fail("expected an example of an input, got none");
    std::vector<OnnxValue> ports;
    for (const std::string& name : port_names(options.inputs, "input", examples.size())) {
        const Tensor& x = examples[ports.size()];
        if (x.size() == 0) fail("expected an example with elements for '{}', got the shape {}", name, x.shape());
        ports.push_back({name, x.dtype(), x.shape(), std::vector<std::string>(x.rank())});
    }
    for (const auto& [input, axis, name] : options.free_axes) {
        if (input >= ports.size() || name.empty())
            fail("free_axes: expected a name and an input below {}, got '{}' and {}", ports.size(), name, input);
        ports[input].axes[resolve_axis("free_axes", axis, examples[input].shape())] = name;
    }
    std::optional<Index> batch;
    for (std::size_t k = 0; k < ports.size(); ++k) {
        std::vector<std::string>& axes = ports[k].axes;
        const auto named = std::find(axes.begin(), axes.end(), batch_axis);
        if (named != axes.end() && !batch) batch = examples[k].shape(named - axes.begin());
        if (options.free_batch && named == axes.end() && !axes.empty() && axes[0].empty()) {
            if (!batch) batch = examples[k].shape(0);
            if (examples[k].shape(0) == batch) axes[0] = batch_axis;
        }
        Shape shape = examples[k].shape();
        for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = axes[axis].empty() ? shape[axis] : -1;
        ports[k].shape = shape;
    }
    return ports;
}

struct PathCollector final : Visitor {
    void param(Param& cell) override { add(cell); }
    void state(State& cell) override { add(cell); }
    void mode(Mode& cell) override { add(cell); }
    void add(const CellHandle& cell) {
        const auto named = names.try_emplace(identity(cell), path().empty() ? "weight" : path()).first;
        positions.try_emplace(named->second, positions.size());
    }

    CellNames names;
    std::map<std::string, std::size_t> positions;
};

class Exporter {
public:
    Exporter(const Exported& model, const Tensors& examples, const OnnxOptions& options)
        : model_(model), examples_(examples), options_(options), ports_(input_ports(examples, options)) {
        PathCollector paths;
        if (model.tree) model.tree->walk(paths);
        TreeRef(options.weights).walk(paths);
        names_ = std::move(paths.names);
        positions_ = std::move(paths.positions);
        for (std::size_t k = 0; k < ports_.size(); ++k) {
            for (int axis = 0; axis < examples[k].rank(); ++axis) {
                const std::string& name = ports_[k].axes[axis];
                const Index length = examples[k].shape(axis);
                if (name.empty() || given_.try_emplace(name, length).first->second == length) continue;
                fail("expected one length of the axis '{}' in the examples, got {} and {}", name, given_[name], length);
            }
        }
        for (const auto& [name, length] : options.max_lengths) {
            if (given_.contains(name) && length >= given_[name]) continue;
            fail("max_lengths: expected a free axis, and at least its length in the example, got '{}' and {}", name,
                 length);
        }
    }

    /// With its guards, and the limits that they hold.
    std::pair<Graph, AxisLimits> proved_graph() {
        Index work = 0;
        {
            // What is wrong at the user's own example is reported as it is.
            const Recording example = record(model_, examples_, names_, refused_);
            if (example.outputs.empty()) fail("expected a model with an output, got none");
            output_names_ = port_names(options_.outputs, "output", example.outputs.size());
            work = example.work;
        }
        require_distinct(output_names_);

        record_at_several_sizes();
        Graph graph = common_graph();
        const Program program(graph);
        check(graph, program);

        FreeLengths unproved = given_;
        std::erase_if(unproved, [&](const auto& axis) { return needs_no_limit(axis.first); });
        const auto trace = [&](const FreeLengths& lengths) { return trial_at(lengths, graph, program); };
        const AxisLimits limits = find_limits(unproved, options_.max_lengths, work, trace);
        add_guards(graph, limits);

        // In the model's order, so that `flatten` of an import is the same vector.
        for (const Initializer& weight : graph.initializers) positions_.try_emplace(weight.name, positions_.size());
        std::sort(graph.initializers.begin(), graph.initializers.end(),
                  [&](const Initializer& a, const Initializer& b) { return positions_[a.name] < positions_[b.name]; });
        return {std::move(graph), limits};
    }

private:
    void require_distinct(std::vector<std::string> names) const {
        for (const OnnxValue& port : ports_) names.push_back(port.name);
        for (const auto& [cell, name] : names_) names.push_back(name);
        std::sort(names.begin(), names.end());
        const auto twice = std::adjacent_find(names.begin(), names.end());
        if (names[0].empty()) fail("expected names for the inputs and outputs, got an empty one");
        if (twice != names.end())
            fail("expected distinct names for the inputs, outputs and weights, got '{}' twice", *twice);
    }

    /// The examples' own elements, drawn anew for these lengths, so that indices stay in range. Floats are varied too.
    Tensors inputs_at(const FreeLengths& lengths) {
        Tensors inputs = examples_;
        for (std::size_t k = 0; k < inputs.size(); ++k) {
            Tensor& x = inputs[k];
            for (int axis = 0; axis < x.rank(); ++axis) {
                const std::string& name = ports_[k].axes[axis];
                if (!name.empty()) x = gather(x, randint({lengths.at(name)}, 0, x.shape(axis), rng_), axis);
            }
            if (is_floating(x.dtype()))
                x = (x * uniform(x.shape(), 1, 2, x.dtype(), rng_) + uniform(x.shape(), x.dtype(), rng_)) / 2;
        }
        return inputs;
    }

    /// `attempt()`, unless the model does not take its input, which is then the `objection_`.
    template <class Work>
    auto if_accepted(const Work& attempt) -> std::optional<decltype(attempt())> {
        try {
            return attempt();
        } catch (const std::exception& error) {
            if (refused_ || dynamic_cast<const OutOfMemory*>(&error) != nullptr) throw;
            objection_ = error.what();
            return std::nullopt;
        }
    }

    /// A length of 1 is left to the check: ops take shortcuts there that make them look like others.
    void record_at_several_sizes() {
        const auto add = [&](const FreeLengths& lengths) {
            auto run = if_accepted([&] { return record(model_, inputs_at(lengths), names_, refused_); });
            if (run) runs_.push_back(std::move(*run));
            return run.has_value();
        };
        const auto require = [&](bool accepted, std::string_view axis) {
            if (accepted) return;
            fail(
                "cannot export the model with a free axis '{}', since it takes no other length there ({}); "
                "mend that, or leave the axis out of .free_axes, or set .free_batch = false",
                axis, objection_);
        };
        for (const auto& [name, length] : given_) base_[name] = name == batch_axis ? 2 : std::max<Index>(length, 2);
        if (!add(base_) && given_.contains(batch_axis)) {
            base_[batch_axis] = given_[batch_axis];
            add(base_);
        }
        if (runs_.empty()) runs_.push_back(record(model_, examples_, names_, refused_));

        FreeLengths mixed = base_;
        for (const auto& [name, n] : base_) {
            const std::set others = name == batch_axis ? std::set<Index>{3, 5, 3 * n}
                                                       : std::set<Index>{3, n / 2, 3 * n / 4, n - 1, n + 1, 2 * n};
            for (const Index other : others) {
                FreeLengths lengths = base_;
                lengths[name] = other;
                if (other <= 1 || other == n || !add(lengths)) continue;
                runs_along_[name].push_back(runs_.size() - 1);
                if (mixed[name] == n || other < n) mixed[name] = other;
            }
            require(mixed[name] != n, name);
        }
        add(mixed);  // Also where nothing is free: a second run shows what is drawn at random.
    }

    Graph common_graph() const {
        for (const Recording& run : runs_) {
            if (run.outputs.size() != output_names_.size())
                fail("cannot export the model: its number of outputs changes with its sizes");
        }
        return generalise(runs_, ports_, output_names_);
    }

    bool needs_no_limit(const std::string& axis) const {
        std::vector<const TracedSteps*> runs{&runs_[0].steps};
        for (const std::size_t k : runs_along_.at(axis)) runs.push_back(&runs_[k].steps);
        return holds_at_any_length(runs);
    }

    /// Sets the `objection_` if not.
    bool reproduces(const Graph& graph, const Program& program, const Tensors& inputs, const Tensors& expected) {
        Tensors weights;
        for (const Initializer& weight : graph.initializers) weights.push_back(weight.value);
        const auto got = if_accepted([&] { return program.run(inputs, weights, false); });
        objection_ = got ? "gives another result" : "fails (" + objection_ + ")";
        return got && std::equal(got->begin(), got->end(), expected.begin(), expected.end(), agree);
    }

    /// The run at these lengths must be an instance of the graph, and give its results. Where a length is 1 only the
    /// results are compared.
    Trial trial_at(FreeLengths lengths, const Graph& graph, const Program& program) {
        lengths.insert(base_.begin(), base_.end());
        const Tensors inputs = inputs_at(lengths);
        auto run = if_accepted([&] { return record(model_, inputs, names_, refused_); });
        if (!run) return {Trial::Verdict::rejected_by_model, runs_[0].work};
        const Index work = run->work;
        bool same = reproduces(graph, program, inputs, run->results);
        if (same && std::none_of(lengths.begin(), lengths.end(), [](const auto& axis) { return axis.second == 1; })) {
            runs_.push_back(std::move(*run));
            same = if_accepted([&] { return same_graph(common_graph(), graph); }).value_or(false);
            runs_.pop_back();
        }
        return {same ? Trial::Verdict::same : Trial::Verdict::differs, work};
    }

    /// At the example, and at sizes that the graph was not made from.
    void check(const Graph& graph, const Program& program) {
        const auto compare = [&](const Tensors& inputs) {
            const std::optional<Tensors> expected = if_accepted([&] { return model_.forward(inputs); });
            if (!expected || reproduces(graph, program, inputs, *expected)) return;
            fail(
                "cannot export the model: for an input of shape {} the graph {}. The model may branch on a size, or "
                "compute out of sight of this thread's ops",
                inputs[0].shape(), objection_);
        };
        compare(examples_);
        compare(inputs_at(base_));
        for (const auto& [name, n] : base_) {
            for (const Index other :
                 name == batch_axis ? std::set<Index>{1, 4} : std::set<Index>{1, n - 3, n + 2, 3 * n / 2}) {
                FreeLengths lengths = base_;
                lengths[name] = other;
                if (other > 0) compare(inputs_at(lengths));
            }
        }
    }

    const Exported& model_;
    const Tensors& examples_;
    const OnnxOptions& options_;
    std::vector<OnnxValue> ports_;
    CellNames names_;
    std::map<std::string, std::size_t> positions_;
    std::vector<std::string> output_names_;
    FreeLengths given_, base_;
    std::vector<Recording> runs_;                                 ///< The first is at `base_`.
    std::map<std::string, std::vector<std::size_t>> runs_along_;  ///< Those that differ from it in one axis alone.
    Rng rng_;
    bool refused_ = false;
    std::string objection_;
};

}  // namespace

OnnxOptions named_like(const OnnxModel& model, OnnxOptions options) {
    const auto fill = [](std::vector<std::string>& names, const std::vector<OnnxValue>& ports) {
        for (std::size_t k = names.empty() ? 0 : ports.size(); k < ports.size(); ++k) names.push_back(ports[k].name);
    };
    fill(options.inputs, model.inputs());
    if (!model.outputs()[0].name.starts_with(made_up_prefix)) fill(options.outputs, model.outputs());
    return options;
}

AxisLimits save(const std::filesystem::path& path, const Exported& model, const Tensors& examples,
                const OnnxOptions& options) {
    const FileName file{"save_onnx", path};
    const auto [graph, limits] = [&] {
        try {
            const Pause pause;
            return Exporter(model, examples, options).proved_graph();
        } catch (const OutOfMemory&) {
            throw;
        } catch (const Error& error) {
            file.fail("{}", error.what());
        }
    }();
    write_graph(file, graph);
    return limits;
}

}  // namespace ebb::detail::onnx
