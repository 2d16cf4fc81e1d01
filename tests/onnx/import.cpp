#include "operators/operators.hpp"
#include "subjects.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/gradient_check.hpp"

using namespace ebb;
using testing::relative_error;

namespace {

const std::filesystem::path fixtures = EBB_FIXTURES "/onnx";

OnnxModel fixture(const std::string& name) { return load_onnx(fixtures / (name + ".onnx")); }
Tensor numbers(const std::string& name) { return read_npy(fixtures / (name + ".npy")); }

/// The names of the ops that a model runs.
std::string ops_of(const OnnxModel& net, const Tensor& x) {
    struct Names final : detail::Tracer {
        void see(const char* name, const detail::Attributes&, std::span<const detail::Value>, detail::Value) override {
            all += fmt::format(" {} ", name);
        }
        std::string all;
    } names;
    net(x);
    return names.all;
}

}  // namespace

TEST_CASE("PyTorch's exports give PyTorch's values and gradients, and can be exported again") {
    const TemporaryFolder folder;
    for (const std::string name :
         {"mlp_script13", "mlp_fixed", "resnet_script17", "mobilenet_script13", "unet_script17", "lstm_script17",
          "gru_script13", "encoder_script17", "encoder_fixed", "gpt_dynamo18", "gpt_dynamo23", "decoder_script17"}) {
        INFO(name);
        const std::string kind = name.substr(0, name.find('_'));
        const OnnxModel net = fixture(name);
        const Tensor x = numbers(kind + "_x");
        CHECK(relative_error(net(x), numbers(kind + "_y")) < 2e-5);

        const Tensor slope =
            x.dtype() == f32 ? gradient([&](const Tensor& input) { return sum(sin(net(input))); }, x)
                             : gradient([&] { return sum(sin(net(x))); }, params(net))[params(net)["tokens.weight"]];
        if (kind != "gpt")
            CHECK(relative_error(slope, numbers(kind + "_slope")) < 1e-4);  // Its export unties the table.

        const OnnxModel exact = cast(net, f64);
        const Tensor wide = x.dtype() == f32 ? cast(x, f64) : x, start = flatten(exact),
                     direction = randn(start.shape(), f64);
        const auto loss = [&](const Tensor& weights) { return sum(sin(unflatten(exact, weights)(wide))); };
        const double differenced = value(loss(start + 1e-7 * direction) - loss(start - 1e-7 * direction)) / 2e-7;
        CHECK_THAT(value(dot(gradient(loss, start), direction)), WithinRel(differenced, 1e-5));

        save_onnx(folder / "again.onnx", net, x);
        CHECK(relative_error(load_onnx(folder / "again.onnx")(x), net(x)) < 2e-5);
    }
}

TEST_CASE("the less usual operators, branches and functions give ONNX Runtime's values") {
    const OnnxModel net = fixture("operators");
    const Tensor x = numbers("operators_x"), expected = numbers("operators_y");
    Index offset = 0;
    const Tensors outputs = net.run({x});
    for (std::size_t k = 0; k < outputs.size(); offset += outputs[k++].size()) {
        INFO(net.outputs()[k].name);
        CHECK(relative_error(cast(reshape(outputs[k], {-1}), f32),
                             slice(expected, 0, offset, offset + outputs[k].size())) < 2e-5);
    }
    CHECK(offset == expected.size());
}

TEST_CASE("the steps of a layer run as ebb's one op") {
    CHECK_THAT(ops_of(fixture("gpt_dynamo18"), numbers("gpt_x")),
               ContainsSubstring(" attention ") && ContainsSubstring(" gelu ") && !ContainsSubstring(" softmax "));
    CHECK_THAT(ops_of(fixture("decoder_script17"), numbers("decoder_x")),
               ContainsSubstring(" attention ") && ContainsSubstring(" RmsNorm ") && ContainsSubstring(" gelu_tanh "));
    CHECK_THAT(ops_of(fixture("unet_script17"), numbers("unet_x")),
               ContainsSubstring(" silu ") && !ContainsSubstring(" multiply "));
    CHECK_THAT(ops_of(fixture("mobilenet_script13"), numbers("mobilenet_x")), ContainsSubstring(" hard_swish "));
}

TEST_CASE("weights are Params under their names, and a formula's numbers are not") {
    CHECK(params(fixture("mlp_script13")).names() ==
          std::vector<std::string>{"1.weight", "1.bias", "2.weight", "2.bias", "5.weight", "5.bias"});
    CHECK(params(fixture("decoder_script17"))["temperature"].rank() == 0);
    for (const Param& weight : params(fixture("gpt_dynamo18"))) CHECK(weight.size() > 1);
    const Params fresh = params(fixture("fresh"));
    CHECK(!same_cell(fresh["0.weight"], fresh["1.weight"]));
    CHECK_THAT(summary(fixture("mlp_script13")),
               StartsWith("OnnxModel{x to y}") && ContainsSubstring("/1/Gemm_output_0: Gemm"));
}

TEST_CASE("a model is cut, given a new head, trained, saved and served") {
    const TemporaryFolder folder;
    const OnnxModel net = fixture("resnet_script17"), body = net.without_head();
    const Tensor x = numbers("resnet_x"), labels = tensor({1, 0, 1}, i64), before = flatten(net);
    CHECK(parameter_count(body) == parameter_count(net) - 21);
    CHECK_THROWS_WITH(net.cut("head"), ContainsSubstring("no value is named 'head'"));

    const Chain model{body, Dense{6, 2}};
    const auto loss = [&](const Chain& m) { return cross_entropy(m(x), labels); };
    Adam opt{0.03};
    freeze(body);
    opt.step(model, gradient(loss, model));
    CHECK(all_true(flatten(net) == before));
    unfreeze(body);
    for (int step = 0; step < 100; ++step) opt.step(model, gradient(loss, model));
    CHECK(loss(model) < 0.05);
    CHECK(any_true(flatten(net) != before));

    save(folder / "model.safetensors", model);
    Chain again{fixture("resnet_script17").cut(body.outputs()[0].name), Dense{6, 2}};
    load(folder / "model.safetensors", again);
    std::array<float, 6> served{};
    predict(again, x.data<float>(), x.shape(), served);
    CHECK(relative_error(tensor(served, {3, 2}), model(x)) < 1e-6);

    save_onnx(folder / "tuned.onnx", model, x);
    CHECK(relative_error(load_onnx(folder / "tuned.onnx")(x), model(x)) < 1e-5);
}

TEST_CASE("a file exported for training has a mode, and a biased running variance") {
    const OnnxModel net = fixture("training");
    const Tensor x = tensor({1, 3}, {2, 1});
    CHECK(relative_error(net(x), tensor({-1, 1}, {2, 1})) < 1e-4);
    eval_mode(net);
    CHECK(relative_error(net(x), (x - 1) / std::sqrt(0.5 * 3 + 0.5 * 1)) < 1e-4);
    CHECK(params(net).size() == 2);
}

TEST_CASE("a wrong input is named") {
    const OnnxModel net = fixture("mlp_script13");
    CHECK_THROWS_WITH(net(ones({2, 12})), "OnnxModel: expected the input 'x' to be f32 [batch, 3, 4], got f32 [2, 12]");
    CHECK_THROWS_WITH(net(ones({2, 3, 4}, f64)), ContainsSubstring("got f64"));
    CHECK_THROWS_WITH(net.run({}), ContainsSubstring("expected 1 inputs, got 0"));
    CHECK_THROWS_WITH(fixture("gpt_dynamo18")(full({1, 6}, 11, i64)),
                      StartsWith("OnnxModel: Gather '") && ContainsSubstring("index 11"));
}

TEST_CASE("a file that is damaged, unsupported or past a limit is refused") {
    CHECK_THROWS_WITH(
        fixture("unsupported"),
        EndsWith("ebb does not support DFT; MaxPool with dilations=2; mine::Own; the element type STRING"));
    CHECK_THROWS_WITH(fixture("cycle"), ContainsSubstring("cycle"));
    CHECK_THROWS_WITH(fixture("overflow"), ContainsSubstring("overflows"));
    CHECK_THROWS_WITH(fixture("short"), ContainsSubstring("expected 1000000000 elements"));
    CHECK_THROWS_WITH(fixture("nested"), ContainsSubstring("nested at most"));
    CHECK_THROWS_WITH(fixture("recursive"), ContainsSubstring("nested at most"));
    CHECK_THROWS_WITH(fixture("absent"), ContainsSubstring("absent.onnx"));
    CHECK_THROWS_WITH(load_onnx(fixtures / "mlp_script13.onnx", {.max_nodes = 4}), ContainsSubstring(".max_nodes"));
    CHECK_THROWS_WITH(load_onnx(fixtures / "mlp_script13.onnx", {.max_bytes = 100}), ContainsSubstring(".max_bytes"));

    const TemporaryFolder folder;
    const std::string whole = file_bytes(fixtures / "mlp_script13.onnx");
    for (std::size_t size = 0; size < whole.size(); size += 7) {
        CHECK_THROWS_WITH(load_onnx(folder.write("cut.onnx", whole.substr(0, size))), ContainsSubstring("truncated"));
    }
}

TEST_CASE("external data are read only from inside the model's folder") {
    const TemporaryFolder folder;
    const std::string model = file_bytes(fixtures / "external.onnx"), place = "at/place", data(8, '\0');
    const auto with_data_at = [&](const std::string& location) {
        return load_onnx(
            folder.write("inner/model.onnx", std::string(model).replace(model.find(place), place.size(), location)));
    };
    folder.write("inner/at/place", data);
    folder.write("inner/at/short", "abc");
    std::filesystem::create_symlink(folder.write("above", data), folder / "inner/at/alink");
    CHECK(parameter_count(with_data_at(place)) == 2);
    CHECK_THROWS_WITH(with_data_at("at/short"), ContainsSubstring("truncated"));
    for (const char* location : {"../above", "/at/data", "at/alink"}) {
        CHECK_THROWS_WITH(with_data_at(location), ContainsSubstring("inside the model's folder"));
    }
}

TEST_CASE("the manual's table of operators is the code's") {
    const std::string table = detail::onnx::operator_table();
    INFO("docs/onnx.md should hold:\n" << table);
    CHECK(file_bytes(EBB_ONNX_PAGE).find(table) != std::string::npos);
}
