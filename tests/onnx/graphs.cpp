// What an import takes from the graph as a whole: its batch, the roles of its initializers, and its functions.

#include "subjects.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/gradient_check.hpp"

using namespace ebb;
using testing::relative_error;

namespace {

using Names = std::set<std::string>;

OnnxModel stored(const std::string& name, const OnnxLoadOptions& options = {}) {
    return load_onnx(EBB_FIXTURES "/onnx/" + name + ".onnx", options);
}
Tensor stored_numbers(const std::string& name) { return read_npy(EBB_FIXTURES "/onnx/" + name + ".npy"); }

Names trained(const OnnxModel& net) {
    const std::vector<std::string> names = params(net).names();
    return {names.begin(), names.end()};
}

}  // namespace

TEST_CASE("a fixed batch is multiplied where the rows stay apart") {
    for (const std::string name :
         {"resnet_batch1", "unet_batch1", "lstm_batch3", "encoder_batch1", "gpt_batch1", "decoder_batch1"}) {
        INFO(name);
        const std::string kind = name.substr(0, name.find('_'));
        const OnnxModel net = stored(name);
        const Tensor x = stored_numbers(kind + "_x"), y = stored_numbers(kind + "_y");
        const Tensor twice = concat({x, flip(x, 0)});
        CHECK(relative_error(net(twice), concat({y, flip(y, 0)})) < 2e-5);

        const auto in_parts = [&](const OnnxModel& m) {
            Real total = 0;
            for (const Tensor& rows : split(twice, 6 / net.inputs()[0].shape.value_or(Shape{})[0]))
                total += sum(sin(m(rows)));
            return total;
        };
        const auto whole = [&](const OnnxModel& m) { return sum(sin(m(twice))); };
        CHECK(relative_error(flatten(gradient(whole, net)), flatten(gradient(in_parts, net))) < 1e-4);
    }
}

TEST_CASE("a fixed first axis is not multiplied where the graph may mix along it") {
    const OnnxModel scaled = stored("max_of_one");
    for (const Tensor& x : {tensor({4000, 1, 2, 4000}, {2, 2}), tensor({1, 2, 50, 100}, {2, 2})}) {
        CHECK_THROWS_WITH(scaled(x),
                          "OnnxModel: expected a first axis of 1, which the file fixes, got 2, and ReduceMax 'top' is "
                          "not known to keep the rows apart; export it with a free axis, or run it on 1 at a time");
    }
    CHECK(all_true(scaled(tensor({1, 2}, {1, 2})) == tensor({0.5, 1})));
    for (const char* name : {"gru_steps1", "gru_steps2"})
        CHECK_THROWS_WITH(stored(name).run({ones({4, 1, 1})}), ContainsSubstring("GRU '"));
    for (const std::string name :
         {"max", "softmax", "gram", "positions", "running", "regrouped", "unknown", "no_rows"}) {
        INFO(name);
        const OnnxModel net = stored("mixing_" + name);
        CHECK(net(ones({2, 2})).shape() == Shape{2, 2});
        CHECK_THROWS_WITH(net(ones({4, 2})), ContainsSubstring("which the file fixes, got 4"));
    }
}

TEST_CASE("parameters are trained and buffers are not") {
    const Names parameters{"gamma1", "gamma_2", "layer.bias", "layer.weight"};
    CHECK(trained(stored("standardised_dynamo18")) == parameters);

    // The older exporter does not say which are buffers, and only the graph gives two of them away.
    Names with_offsets = parameters;
    with_offsets.insert("offsets");
    CHECK(trained(stored("standardised_script17")) == with_offsets);
    CHECK(trained(stored("standardised_script17", {.buffers = {"offsets"}})) == parameters);
    CHECK(trained(stored("standardised_script17", {.parameters = {"mean"}})).contains("mean"));
    CHECK_THROWS_WITH(stored("standardised_script17", {.buffers = {"offset"}}), ContainsSubstring("got 'offset'"));

    const TemporaryFolder folder;
    const OnnxModel net = stored("standardised_dynamo18");
    const Tensor x = randn({4, 3});
    unfreeze(net);
    Sgd{0.1}.step(net, gradient([&](const OnnxModel& m) { return sum(m(x)); }, net));
    save(folder / "model.safetensors", net);
    const auto saved = load_tensors(folder / "model.safetensors");
    CHECK(all_true(saved.at("mean") == tensor({1, 2, 3})));
    CHECK(value(saved.at("gamma1")) != 0.5);

    save_onnx(folder / "again.onnx", net, x);
    CHECK(trained(load_onnx(folder / "again.onnx")) == parameters);
}

TEST_CASE("a checkpoint of release 0.1 loads, which lacks scalar parameters and has trained the buffers") {
    const TemporaryFolder folder;
    const std::map<std::string, Param> old{{"mean", Param{ones({3})}},
                                           {"std", Param{full({3}, 2)}},
                                           {"offsets", Param{zeros({2})}},
                                           {"layer.weight", Param{ones({2, 3})}},
                                           {"layer.bias", Param{zeros({2})}}};
    Adam opt{0.1}, resumed{0.1};
    opt.step(old, gradient([](const std::map<std::string, Param>& m) { return sum(flatten(m)); }, old));
    save(folder / "old.safetensors", old, opt);

    const OnnxModel net = stored("standardised_dynamo18");
    load(folder / "old.safetensors", net, resumed);
    CHECK(resumed.steps() == 1);
    const double layer = 3 * 0.9 * (5 - 0.9) / 1.9 - 0.1;
    CHECK(relative_error(net(full({1, 3}, 5)), full({1, 2}, (layer * 0.5 + 1.5) * 0.25 - 0.1)) < 1e-5);

    std::map<std::string, Param> lacking = old;
    lacking.erase("mean");
    save(folder / "lacking.safetensors", lacking);
    CHECK_THROWS_WITH(load(folder / "lacking.safetensors", net), ContainsSubstring("'mean' is missing"));
}

TEST_CASE("a model's functions mean what the format says, or are refused") {
    CHECK(all_true(stored("function_default")(tensor({-8, 8})) == tensor({-1, 8})));
    CHECK(all_true(stored("function_overloads")(tensor({3})) == -6));
    CHECK_THROWS_WITH(stored("function_no_overload"), EndsWith("ebb does not support mine::F:other"));
    CHECK_THROWS_WITH(stored("function_twice"), ContainsSubstring("two functions are named 'F'"));
    CHECK_THROWS_WITH(stored("function_opset"), ContainsSubstring("Neg of opset 20 in a model of opset 12"));
    CHECK(all_true(stored("function_near_opset")(tensor({3})) == -3));
    CHECK_THROWS_WITH(stored("function_inputs"), ContainsSubstring("has only 1 inputs"));
    CHECK_THROWS_WITH(stored("stray_reference"), ContainsSubstring("refers to a function's"));
    CHECK_THROWS_WITH(stored("future"), EndsWith("ebb does not support IR version 99"));
}
