// What large models need: shards, mapping, bf16, patterns of names, and adapters.

#include "ebb/ebb.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

using namespace ebb;

namespace {

using Named = std::map<std::string, Param>;

std::vector<double> numbers(const auto& model) { return flatten(cast(model, f32)).to_vector(); }

Named named(const std::vector<std::string>& names) {
    Named tree;
    for (const std::string& name : names) tree[name] = Param{full({1}, static_cast<double>(tree.size()))};
    return tree;
}

bool is_mapped(const std::filesystem::path& file) {
    return file_bytes("/proc/self/maps").find(file.parent_path().filename() / file.filename()) != std::string::npos;
}

}  // namespace

TEST_CASE("load takes a folder or an index of shards, strictly") {
    const TemporaryFolder folder;
    const Named first{{"a", Param{randn({2})}}}, second{{"b", Param{randn({3})}}, {"c", Param{randn({1})}}};
    const Named model{{"a", Param{zeros({2})}}, {"b", Param{zeros({3})}}, {"c", Param{zeros({1})}}};
    save(folder / "one", first);
    save(folder / "two", second);
    save(folder / "all", model);
    const auto load_with = [&](const std::string& map) {
        folder.write("model.safetensors.index.json", R"({"metadata": {}, "weight_map": {)" + map + "}}");
        load(folder.path(), model);
    };
    CHECK_THROWS_WITH(load(folder.path(), model), ContainsSubstring("neither model.safetensors nor"));
    CHECK_THROWS_WITH(load_with(R"("a": "one", "b": "two")"), ContainsSubstring("two: 'c' is not in the index"));
    CHECK_THROWS_WITH(load_with(R"("a": "one", "b": "one")"), ContainsSubstring("'b' is not in its shard 'one'"));
    CHECK_THROWS_WITH(load_with(R"("a": "one", "b": "all")"), ContainsSubstring("'a' is in another shard too"));
    CHECK_THROWS_WITH(load_with(R"("a": "one", "b": "three")"), ContainsSubstring("three: cannot read"));
    CHECK_THROWS_WITH(load_with(R"("a": "../one")"), ContainsSubstring("a file beside the index"));
    CHECK_THROWS_WITH(load_with(R"("a": "one")"), ContainsSubstring("'b' is missing"));
    CHECK_THROWS_WITH(load_with("oops"), ContainsSubstring("JSON"));
    CHECK_FALSE(any_true(flatten(model)));

    load_with(R"("a": "one", "b": "two", "c": "two")");
    CHECK(numbers(model) == numbers(std::pair{first, second}));
    CHECK(load_tensors(folder / "model.safetensors.index.json").size() == 3);
    std::filesystem::create_symlink("all", folder / "model.safetensors");
    load(folder.path(), model);
    CHECK_FALSE(any_true(flatten(model)));
}

TEST_CASE("bf16 is saved as it is, and loads unchanged or widened") {
    const TemporaryFolder folder;
    const Dense saved = cast(Dense{randn({3, 2}), randn({3})}, bf16), narrow = cast(Dense{2, 3}, bf16), wide{2, 3};
    Tensor part = cast(randn({5}), bf16), loaded_part;
    save(folder / "f", Checkpoint{saved}.add("part", part));
    CHECK_THAT(file_bytes(folder / "f"), ContainsSubstring("BF16") && !ContainsSubstring("F32"));
    load(folder / "f", Checkpoint{narrow}.add("part", loaded_part));
    load(folder / "f", wide);
    CHECK((narrow.weight.dtype() == bf16 && loaded_part.dtype() == bf16 && wide.weight.dtype() == f32));
    CHECK(numbers(narrow) == numbers(saved));
    CHECK(numbers(wide) == numbers(saved));
    CHECK(loaded_part.to_vector() == part.to_vector());
    CHECK(load_tensors(folder / "f").at("weight").dtype() == f32);
    CHECK(load_tensors(folder / "f", {.map = true}).at("weight").dtype() == bf16);

    const Dense precise{2, 3};
    save(folder / "f", precise);
    CHECK_THROWS_WITH(load(folder / "f", narrow), ContainsSubstring(".allow_rounding"));
    load(folder / "f", narrow, {.allow_rounding = true});
    CHECK(numbers(narrow) == numbers(cast(precise, bf16)));
}

TEST_CASE("frozen weights stay in their file, which neither training nor saving over it harms") {
    const TemporaryFolder folder;
    const std::filesystem::path file = folder / "model.safetensors";
    const DType stored = GENERATE(f32, bf16);
    const auto build = [] { return std::pair{Chain{Dense{8, 8}, TransformerBlock{8, 2, 8}}, Dense{8, 2}}; };
    const auto saved = cast(build(), stored);
    save(file, saved);
    {
        const auto model = with_lazy_weights(build);
        freeze(model.first);
        load(file, model, {.map = true});
        CHECK(is_mapped(file));
        Param weight = params(model)["0.0.weight"];
        CHECK(weight.dtype() == stored);
        CHECK((params(model)["0.0.bias"].dtype() == f32 && model.second.weight.dtype() == f32));
        const Tensor x = randn({3, 8});
        CHECK(value(max(abs(model.first(x) - cast(saved.first, f32)(x)))) < 1e-5);

        const std::string bytes = file_bytes(file);
        const Tensor original = weight;
        weight.scatter(tensor({0}, i64), zeros({}, stored));
        CHECK(file_bytes(file) == bytes);
        save(file, model);
        CHECK(original.to_vector() == params(saved)[0].to_vector());
        CHECK(load_tensors(file).at("0.0.weight").to_vector() == weight.to_vector());
    }
    CHECK_FALSE(is_mapped(file));
}

TEST_CASE("a tensor that is not aligned in its file is read, not mapped") {
    const TemporaryFolder folder;
    const std::string header = R"({"x":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}} )";
    REQUIRE(header.size() % 4 != 0);
    folder.write("f",
                 static_cast<char>(header.size()) + std::string(7, '\0') + header + std::string("\0\0\x80\x3f", 4));
    const Tensor x = load_tensors(folder / "f", {.map = true}).at("x");
    CHECK(value(x) == 1);
    CHECK_FALSE(is_mapped(folder / "f"));
}

TEST_CASE("rename and skip take patterns") {
    const TemporaryFolder folder;
    const Named saved = named({"net.h.0.attn.w", "net.h.1.attn.w", "net.h.2.attn.w", "net.h.1.ln.gamma", "net.gamma",
                               "net.h.0.mask", "net.h.1.mask"});
    save(folder / "f", saved);
    const Named model = named({"h.1.ln.weight", "weight", "last.w", "layers.1.self.w", "layers.0.self.w"});
    LoadOptions options{.rename = {{"net", ""},
                                   {"net.h.*.attn", "layers.*.self"},
                                   {"net.h.2.attn", "last"},
                                   {"net.**.gamma", "**.weight"}},
                        .skip = {"h.*.mask"}};
    load(folder / "f", model, options);
    CHECK(flatten(model).to_vector() == std::vector<double>{3, 2, 0, 1, 4});

    const auto load_with = [&](const std::string& from, const std::string& to) {
        LoadOptions more = options;
        more.rename[from] = to;
        load(folder / "f", model, more);
    };
    CHECK_THROWS_WITH(load_with("*.beta", "*.bias"), ContainsSubstring("nothing is named '*.beta'"));
    CHECK_THROWS_WITH(load_with("net.h", "*"), ContainsSubstring("more wildcards"));
    CHECK_THROWS_WITH(load_with("net.*.0.attn", "x"), ContainsSubstring("equally well"));
}

TEST_CASE("a checkpoint holds a model's adapters, with their scales") {
    const TemporaryFolder folder;
    Chain saved{Dense{2, 3}}, loaded{Dense{2, 3}};
    add_lora(saved, {.rank = 2, .alpha = 7});
    params(saved)["0.lora.b"] = randn({3, 2});
    save(folder / "f", saved);
    CHECK_THROWS_WITH(load(folder / "f", loaded), ContainsSubstring("'0.lora.a' is extra"));
    add_lora(loaded, {.rank = 2});
    load(folder / "f", loaded);
    CHECK(loaded(ones({2})).to_vector() == saved(ones({2})).to_vector());
}
