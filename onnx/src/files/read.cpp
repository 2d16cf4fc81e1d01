#include <fmt/ranges.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <climits>
#include <unordered_map>
#include <unordered_set>

#include "ebb/io/detail/file.hpp"
#include "files/fields.hpp"
#include "files/tensors.hpp"
#include "operators/operators.hpp"

namespace ebb::detail::onnx {
namespace {

namespace protobuf = google::protobuf;

constexpr int most_nesting = 16;  ///< Of graphs and functions.
constexpr Index fields_per_node = 32, newest_opset = 26, oldest_ir_version = 3, newest_ir_version = 13;
constexpr std::size_t most_inlined_bytes = 1 << 28;

/// Two bytes of a file can become hundreds in memory, so its fields are counted before it is parsed.
class Census {
public:
    Census(const FileName& file, std::string_view bytes, Index max_nodes)
        : file_(file),
          stream_(reinterpret_cast<const std::uint8_t*>(bytes.data()), static_cast<int>(bytes.size())),
          max_nodes_(max_nodes) {}

    /// Returns whether the message is whole.
    bool count(const protobuf::Descriptor& type, int depth) {
        using Wire = protobuf::internal::WireFormatLite;
        // A graph lies three messages below the one around it.
        if (depth > 3 * most_nesting + 10) file_.fail("expected graphs nested at most {} deep, got more", most_nesting);
        if (&type == ::onnx::NodeProto::descriptor() && ++nodes_ > max_nodes_) {
            file_.fail("expected at most {} nodes (.max_nodes), got more", max_nodes_);
        }
        while (const std::uint32_t tag = stream_.ReadTag()) {
            const protobuf::FieldDescriptor* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
            const bool delimited = Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED;
            if ((delimited || field == nullptr) && ++fields_ / fields_per_node > max_nodes_) {
                file_.fail("expected at most {} fields for each of {} nodes (.max_nodes), got more", fields_per_node,
                           max_nodes_);
            }
            if (field == nullptr || field->message_type() == nullptr || !delimited) {
                if (!Wire::SkipField(&stream_, tag)) return false;
                continue;
            }
            int length = 0;
            if (!stream_.ReadVarintSizeAsInt(&length)) return false;
            const auto outer = stream_.PushLimit(length);
            if (!count(*field->message_type(), depth + 1)) return false;
            stream_.PopLimit(outer);
        }
        return stream_.ConsumedEntireMessage();
    }

private:
    const FileName& file_;
    protobuf::io::CodedInputStream stream_;
    Index max_nodes_, nodes_ = 0, fields_ = 0;
};

/// What the names mean within the model's graph, a branch, or one call of a function.
struct Scope {
    const Scope* outer = nullptr;
    std::string prefix{}, guard{};
    int depth = 0;
    std::unordered_map<std::string, std::string> names{};
    std::map<std::string, const ::onnx::AttributeProto*> arguments{};
    bool in_function = false;
    Index opset = 0;
};

/// One of a model's own.
struct LocalFunction {
    const ::onnx::FunctionProto* proto;
    std::vector<::onnx::AttributeProto> defaults;
};

bool is_standard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

class GraphReader {
public:
    GraphReader(const FileName& file, const OnnxLoadOptions& options, std::set<std::string>& lacking)
        : file_(file), max_nodes_(options.max_nodes), lacking_(lacking), tensors_(file, options.max_bytes) {}

    Graph read(const ::onnx::ModelProto& model) && {
        graph_.producer = model.producer_name();
        graph_.ir_version = model.ir_version();
        if (graph_.ir_version < oldest_ir_version || graph_.ir_version > newest_ir_version)
            lacking_.insert(fmt::format("IR version {}", graph_.ir_version));
        graph_.opset = 0;
        for (const auto& function : model.functions()) add_function(function);

        Scope scope{.opset = opset_among(model.opset_import())};
        add_initializers(model.graph(), scope);
        const std::map<std::string, CellRole> roles = stated_roles(model.graph());
        for (Initializer& one : graph_.initializers)
            one.role = roles.contains(one.name) ? roles.at(one.name) : CellRole::unknown;
        // Older files list their initializers among the inputs.
        const auto initializers = scope.names;
        for (const auto& input : model.graph().input()) {
            if (!initializers.contains(input.name())) graph_.inputs.push_back(port(input, define(input.name(), scope)));
        }
        for (const auto& node : model.graph().node()) add(node, scope);
        for (const auto& output : model.graph().output())
            graph_.outputs.push_back(port(output, use(output.name(), scope)));
        if (graph_.outputs.empty()) file_.fail("expected a graph with an output, got none");
        return std::move(graph_);
    }

private:
    /// The version of the standard operators, or 0. The first that is met becomes the graph's.
    Index opset_among(const protobuf::RepeatedPtrField<::onnx::OperatorSetIdProto>& sets) {
        Index opset = 0;
        for (const auto& set : sets) {
            if (!is_standard(set.domain())) continue;
            if (opset != 0 && set.version() != opset)
                file_.fail("expected one opset, got {} and {}", opset, set.version());
            opset = set.version();
        }
        if (opset > newest_opset) lacking_.insert(fmt::format("opset {}", opset));
        if (graph_.opset == 0) graph_.opset = opset;
        return opset;
    }

    static std::array<std::string, 3> function_key(std::string_view domain, std::string_view name,
                                                   std::string overload) {
        return {std::string(is_standard(domain) ? "" : domain), std::string(name), std::move(overload)};
    }

    void add_function(const ::onnx::FunctionProto& function) {
        // The format leaves it to each runtime which of the two is meant.
        if (is_standard(function.domain()) && find_import(function.name()) != nullptr)
            lacking_.insert(fmt::format("a function with the name of the operator {}", function.name()));
        const auto key = function_key(function.domain(), function.name(), overload_of(function));
        if (!functions_.emplace(key, LocalFunction{&function, defaults_of(file_, function)}).second)
            file_.fail("two functions are named '{}'", function.name());
    }

    std::string define(const std::string& name, Scope& scope) {
        if (name.empty()) return name;
        if (!defined_.insert(scope.prefix + name).second) file_.fail("two values are named '{}'", name);
        return scope.names[name] = scope.prefix + name;
    }

    std::string use(const std::string& name, const Scope& scope) const {
        for (const Scope* within = &scope; within != nullptr; within = within->outer) {
            if (const auto found = within->names.find(name); found != within->names.end()) return found->second;
        }
        file_.fail("'{}' is used before anything gives it: the graph has a cycle, or lacks a node", name);
    }

    Scope inner_scope(const Scope& around) {
        if (around.depth == most_nesting) file_.fail("expected graphs nested at most {} deep, got more", most_nesting);
        return {.prefix = fmt::format("({})", ++scopes_), .guard = around.guard, .depth = around.depth + 1};
    }

    bool knows(Index type) {
        if (!widened(type)) lacking_.insert(element_name(type));
        return widened(type).has_value();
    }

    Tensor tensor_of(const ::onnx::TensorProto& proto) {
        return knows(proto.data_type()) ? tensors_.read(proto) : Tensor{};
    }

    OnnxValue port(const ::onnx::ValueInfoProto& info, std::string name) {
        if (name.empty()) file_.fail("an input or output has no name");
        OnnxValue value{std::move(name)};
        if (!info.type().has_tensor_type()) {
            lacking_.insert("an input or output that is not a tensor");
            return value;
        }
        const auto& type = info.type().tensor_type();
        graph_.element_types[value.name] = type.elem_type();
        if (knows(type.elem_type())) value.dtype = widened(type.elem_type()).value_or(f32);
        if (!type.has_shape()) return value;
        if (type.shape().dim_size() > Shape::max_rank) {
            file_.fail("'{}': expected at most {} axes, got {}", value.name, Shape::max_rank, type.shape().dim_size());
        }
        Shape& shape = value.shape.emplace();
        for (const auto& axis : type.shape().dim()) {
            shape.push_back(axis.has_dim_value() ? std::max<Index>(axis.dim_value(), -1) : -1);
            value.axes.emplace_back(axis.dim_param());
        }
        return value;
    }

    void add_initializers(const ::onnx::GraphProto& graph, Scope& scope) {
        if (graph.sparse_initializer_size() != 0) file_.fail("expected dense initializers, got a sparse one");
        for (const auto& proto : graph.initializer()) {
            if (proto.name().empty()) file_.fail("an initializer has no name");
            graph_.initializers.push_back({define(proto.name(), scope), tensor_of(proto)});
            graph_.element_types[graph_.initializers.back().name] = proto.data_type();
        }
    }

    /// A list of numbers becomes a tensor, and one of strings a string with commas.
    Attribute attribute_of(const ::onnx::AttributeProto& proto) {
        switch (proto.type()) {
            case ::onnx::AttributeProto::INT: return proto.i();
            case ::onnx::AttributeProto::FLOAT: return static_cast<double>(proto.f());
            case ::onnx::AttributeProto::INTS: return Ints(proto.ints().begin(), proto.ints().end());
            case ::onnx::AttributeProto::FLOATS: return tensor(std::span(proto.floats().data(), proto.floats_size()));
            case ::onnx::AttributeProto::STRINGS: return fmt::format("{}", fmt::join(proto.strings(), ","));
            case ::onnx::AttributeProto::TENSOR: return tensor_of(proto.t());
            default: return std::string(proto.s());
        }
    }

    /// In a function, an attribute may stand for one of the call's. If the call has none, neither has the node.
    std::map<std::string, const ::onnx::AttributeProto*> attributes_given(const ::onnx::NodeProto& proto,
                                                                          const Scope& scope) {
        std::map<std::string, const ::onnx::AttributeProto*> given;
        for (const auto& attribute : proto.attribute()) {
            const ::onnx::AttributeProto* meant = &attribute;
            if (!attribute.ref_attr_name().empty()) {
                if (!scope.in_function)
                    file_.fail("the attribute {} refers to a function's, outside one", attribute.name());
                const auto argument = scope.arguments.find(attribute.ref_attr_name());
                if (argument == scope.arguments.end()) continue;
                meant = argument->second;
                // Its names would have to be looked up where the call stands.
                if (meant->has_g()) lacking_.insert("a graph as the attribute of a function");
            }
            if (!given.emplace(attribute.name(), meant).second)
                file_.fail("{}: two attributes are named '{}'", proto.op_type(), attribute.name());
        }
        return given;
    }

    void add(const ::onnx::NodeProto& proto, Scope& scope) {
        if (++nodes_ > max_nodes_) file_.fail("expected at most {} nodes (.max_nodes), got more", max_nodes_);
        if (scope.depth != 0 && (inlined_bytes_ += proto.ByteSizeLong()) > most_inlined_bytes) {
            file_.fail("expected at most {} bytes of functions and branches when written out", most_inlined_bytes);
        }
        GraphNode node{.op = proto.op_type(), .guard = scope.guard};
        for (const std::string& name : proto.input()) node.inputs.push_back(name.empty() ? name : use(name, scope));
        std::map<std::string, const ::onnx::AttributeProto*> given = attributes_given(proto, scope);

        const std::string overload = overload_of(proto);
        const auto function = functions_.find(function_key(proto.domain(), node.op, overload));
        if (function != functions_.end()) {
            Scope call = inner_scope(scope);
            call.in_function = true;
            call.arguments = std::move(given);
            for (const auto& attribute : function->second.defaults)
                call.arguments.emplace(attribute.name(), &attribute);
            return add_call(*function->second.proto, proto, node.inputs, call, scope);
        }
        if (is_standard(proto.domain()) && scope.opset != graph_.opset &&
            !is_defined_alike(node.op, scope.opset, graph_.opset)) {
            lacking_.insert(
                fmt::format("{:.100} of opset {} in a model of opset {}", node.op, scope.opset, graph_.opset));
        }
        if (!overload.empty()) node.op += ":" + overload;
        if (!is_standard(proto.domain()) || node.op.starts_with("ebb.")) node.op = proto.domain() + "::" + node.op;
        if (node.op == "If") return add_branches(std::move(node), proto, given, scope);
        for (const auto& [name, attribute] : given) node.attributes.emplace(name, attribute_of(*attribute));
        if (node.op == "Cast" && std::holds_alternative<Index>(node.attributes["to"])) knows(node.get<Index>("to", 0));
        for (const std::string& name : proto.output()) node.outputs.push_back(define(name, scope));
        if (given.contains("value") && given["value"]->has_t() && !node.outputs.empty()) {
            graph_.element_types[node.outputs[0]] = given["value"]->t().data_type();
        }
        graph_.nodes.push_back(std::move(node));
    }

    void add_call(const ::onnx::FunctionProto& function, const ::onnx::NodeProto& caller,
                  const std::vector<std::string>& inputs, Scope& call, Scope& scope) {
        inlined_bytes_ += function.ByteSizeLong();
        call.opset = opset_among(function.opset_import());
        if (caller.input_size() > function.input_size())
            file_.fail("the function {} has only {} inputs", function.name(), function.input_size());
        std::size_t position = 0;
        for (const std::string& name : function.input())
            call.names[name] = position < inputs.size() ? inputs[position++] : "";
        for (const auto& node : function.node()) add(node, call);
        for (int k = 0; k < caller.output_size(); ++k) {
            if (k == function.output_size()) file_.fail("the function {} has only {} outputs", function.name(), k);
            graph_.nodes.push_back(
                {"Identity", {use(function.output(k), call)}, {define(caller.output(k), scope)}, {}, scope.guard});
        }
    }

    /// The `If` gives the guards of its two branches, and each result is whichever of two values is there.
    void add_branches(GraphNode node, const ::onnx::NodeProto& proto,
                      std::map<std::string, const ::onnx::AttributeProto*>& given, Scope& scope) {
        std::vector<GraphNode> results(proto.output_size(), {.op = "ebb.Either", .guard = scope.guard});
        const std::size_t position = graph_.nodes.size();
        node.outputs = {""};
        graph_.nodes.push_back(std::move(node));
        for (const char* name : {"then_branch", "else_branch"}) {
            if (given[name] == nullptr || given[name]->g().output_size() != proto.output_size()) {
                file_.fail("If: expected a {} with {} outputs", name, proto.output_size());
            }
            const ::onnx::GraphProto& body = given[name]->g();
            if (body.input_size() != 0) file_.fail("If: expected a {} with no inputs, got {}", name, body.input_size());
            Scope branch = inner_scope(scope);
            branch.outer = &scope;
            branch.arguments = scope.arguments;
            branch.in_function = scope.in_function;
            branch.opset = scope.opset;
            branch.guard = define(name, branch);
            graph_.nodes[position].outputs.push_back(branch.guard);
            add_initializers(body, branch);
            for (const auto& step : body.node()) add(step, branch);
            for (int k = 0; k < body.output_size(); ++k) {
                results[k].inputs.insert(results[k].inputs.end(), {branch.guard, use(body.output(k).name(), branch)});
            }
        }
        for (int k = 0; k < proto.output_size(); ++k) results[k].outputs = {define(proto.output(k), scope)};
        graph_.nodes.insert(graph_.nodes.end(), results.begin(), results.end());
    }

    const FileName& file_;
    Index max_nodes_, nodes_ = 0, scopes_ = 0;
    std::size_t inlined_bytes_ = 0;
    std::set<std::string>& lacking_;
    TensorReader tensors_;
    std::map<std::array<std::string, 3>, LocalFunction> functions_;
    std::unordered_set<std::string> defined_;
    Graph graph_;
};

::onnx::ModelProto parse_model(const FileName& file, Index max_nodes) {
    const std::string bytes = read_file(file.op, file.path, INT_MAX);
    if (bytes.starts_with("version https://git-lfs")) file.fail("expected a model, got a Git LFS pointer to one");
    if (bytes.starts_with("PK")) file.fail("expected an ONNX model, got a zip archive such as torch.save writes");
    ::onnx::ModelProto model;
    if (!Census(file, bytes, max_nodes).count(*::onnx::ModelProto::descriptor(), 0) || !model.ParseFromString(bytes) ||
        !model.has_graph() || model.opset_import_size() == 0) {
        file.fail("expected an ONNX model, got {} bytes that are truncated, damaged or something else", bytes.size());
    }
    return model;
}

}  // namespace

Graph read_graph(const FileName& file, const OnnxLoadOptions& options, std::set<std::string>& lacking) {
    return GraphReader(file, options, lacking).read(parse_model(file, options.max_nodes));
}

}  // namespace ebb::detail::onnx
