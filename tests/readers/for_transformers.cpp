// ebb's half of tools/check_pretrained.py. It reads a model's folder, and a work folder that holds the inputs and an
// adapter from PEFT. There it writes its results, the adapter after some training, and the merged model.

#include "ebb/optim.hpp"
#include "ebb/pretrained.hpp"

using namespace ebb;

namespace {

using Tensors = std::map<std::string, Tensor>;

Tensors own_results(const LanguageModel& model, const Tensors& in) {
    return {{"greedy", generate(model, in.at("prompt"), {.max_tokens = 12, .end_tokens = std::vector<Index>{}})}};
}
Tensors own_results(const TextEncoder& model, const Tensors& in) {
    return {{"pooled", model.pooled(in.at("ids"), {.key_mask = in.at("real")})}};
}

Real loss_of(const LanguageModel& model, const Tensors& in) {
    return model.loss(in.at("ids"), {.key_mask = in.at("real")});
}
Real loss_of(const TextEncoder& model, const Tensors& in) {
    return mean(square(tanh(slice(model(in.at("ids"), {.key_mask = in.at("real")}), 1, 0, 1))));
}

template <class Model>
void run(Model model, const std::filesystem::path& work, const std::string& second_target) {
    const Tensors in = load_tensors(work / "inputs.safetensors");
    const auto output = [&] { return model(in.at("ids"), {.key_mask = in.at("real")}); };
    const auto loss = [&](const Model& m) { return loss_of(m, in); };
    Tensors out = own_results(model, in);
    out["base"] = output();

    load_adapter(work / "from_peft", model);
    out["adapted"] = output();
    const auto [first_loss, gradients] = value_and_gradient(loss, model);
    out["loss"] = full({}, first_loss);
    save_adapter(work / "gradients", gradients);  // A gradient is a tree like its model.

    add_lora(model, {.rank = 2, .alpha = 5, .targets = {second_target}});
    Adam opt{1e-3};
    opt.step(model, gradient(loss, model));
    out["tuned"] = output();
    save_adapter(work / "from_ebb", model);
    merge_lora(model);
    save_pretrained(work / "merged", model);
    save(work / "results.safetensors", out);
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 5) detail::fail("usage: for_transformers decoder|encoder MODEL WORK LAYER");
    if (argv[1] == std::string_view("decoder")) {
        run(load_language_model(argv[2]), argv[3], argv[4]);
    } else {
        run(load_text_encoder(argv[2]), argv[3], argv[4]);
    }
} catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
}
