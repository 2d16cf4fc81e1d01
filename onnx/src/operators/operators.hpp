#pragma once

// The table of operators. Each file here is a family: how ebb runs ONNX's operators, and how it writes its own as them.

#include <functional>

#include "export/wire.hpp"
#include "import/run.hpp"

namespace ebb::detail::onnx {

struct Import {
    const char* name;
    /// The first opset that defines it as `run` has it, once `upgrade_operators` has rewritten it.
    Index since;
    /// All those that `run` honours, with spaces between. "mode=a|b" takes only those values.
    std::string_view attributes;
    /// Gives the first output.
    Tensor (*run)(const Run&);
    /// A bit for each input that is a setting, or that no gradient reaches: what only these read is not trained.
    unsigned settings = 0;
    std::size_t most_inputs = SIZE_MAX, most_outputs = SIZE_MAX;
};

struct Export {
    const char* name;
    /// Gives nothing for a use of the op that has no ONNX form.
    std::function<Wire(const Applied&)> write;
};

struct Family {
    const char* title;
    std::vector<Import> imports;
    std::vector<Export> exports;
};

Family elementwise_family(), logic_family(), shape_family(), indexing_family(), reduction_family(), product_family(),
    window_family(), resize_family(), normalisation_family(), recurrent_family(), attention_family(), random_family();

/// Null if there is none. Names that start with "ebb." are for what several nodes are fused into.
const Import* find_import(std::string_view name);
const Export* find_export(std::string_view name);

/// Brings a file's nodes into the form that the operators take. Adds to `lacking` each operator that ebb does not have,
/// or not with those attributes.
void prepare_operators(Graph& graph, std::set<std::string>& lacking);

/// An attribute of ebb's own: the node throws in eval mode.
inline constexpr const char* only_in_training = "ebb.only_in_training";

/// The manual's table, in Markdown.
std::string operator_table();

/// `settings` for the inputs from `first` on.
constexpr unsigned from_input(int first) { return ~0U << first; }

}  // namespace ebb::detail::onnx
