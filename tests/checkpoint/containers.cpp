// Safetensors files from other programs, and broken ones.

#include <bit>

#include "ebb/core.hpp"
#include "ebb/io/checkpoint.hpp"
#include "ebb/nn.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

using namespace ebb;

namespace {

std::string with_length(std::uint64_t length, const std::string& rest) {
    const auto bytes = std::bit_cast<std::array<char, 8>>(length);
    return std::string(bytes.begin(), bytes.end()) + rest;
}

std::string container(const std::string& header, const std::string& data = "") {
    return with_length(header.size(), header + data);
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
    return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, dtype, shape, offsets);
}

std::string one_entry(const std::string& dtype, const std::string& shape, const std::string& offsets,
                      std::size_t bytes) {
    return container("{" + entry("w", dtype, shape, offsets) + "}", std::string(bytes, '\2'));
}

/// 1.5 as an f32.
const std::string one_and_a_half("\0\0\xc0\x3f", 4);

}  // namespace

TEST_CASE("a PyTorch state_dict loads as it is, and is saved again under the same names") {
    Chain model{Dense{3, 4}, BatchNorm{4}, relu, Dropout{0.5}, Dense{4, 2, {.bias = false}}};
    eval_mode(model);
    load(EBB_FIXTURES "/state_dict.safetensors", model);
    const auto extras = load_tensors(EBB_FIXTURES "/state_dict_extras.safetensors");
    REQUIRE(max(abs(model(extras.at("x")) - extras.at("y"))) < 1e-6);

    const TemporaryFolder folder;
    save(folder / "ours", model);
    const auto theirs = load_tensors(EBB_FIXTURES "/state_dict.safetensors"), ours = load_tensors(folder / "ours");
    REQUIRE(ours.size() == theirs.size());
    for (const auto& named : theirs) {
        REQUIRE(ours.at(named.first).shape() == named.second.shape());
        REQUIRE(ours.at(named.first).dtype() == named.second.dtype());
        REQUIRE(ours.at(named.first).to_vector() == named.second.to_vector());
    }
}

TEST_CASE("narrow types are widened exactly") {
    const auto extras = load_tensors(EBB_FIXTURES "/state_dict_extras.safetensors");
    const std::vector<double> edges{0, 1, -2.5, 0x1p-24, 0x1p-14, 57344, INFINITY};
    for (const char* name : {"f16", "bf16"}) {
        REQUIRE(extras.at(name).to_vector() == edges);
        const std::map<std::string, Param> model{{name, Param{zeros({7}, f64)}}};
        load(EBB_FIXTURES "/state_dict_extras.safetensors", model,
             {.skip = {"x", "y", "i8", "i16", "i32", name[0] == 'f' ? "bf16" : "f16"}});
        REQUIRE(model.at(name).to_vector() == edges);
    }
    for (const char* name : {"i8", "i16", "i32"})
        REQUIRE(extras.at(name).to_vector() == std::vector<double>{-128, 1, 127});
}

TEST_CASE("what the format allows is read") {
    const TemporaryFolder folder;
    const std::string header = R"({"__metadata__":null,)" + entry("w", "F32", "", "1,5") + "," +
                               entry("flag", "BOOL", "1", "0,1") +
                               R"(,"none":{"shape":[0,3],"new":[{"a":-1.5}],"data_offsets":[5,5],"dtype":"F64"}})";
    for (std::size_t padding = 0; padding < 8; ++padding) {
        const auto tensors =
            load_tensors(folder.write("f", container(header + std::string(padding, ' '), "\7" + one_and_a_half)));
        REQUIRE(value(tensors.at("w")) == 1.5);
        REQUIRE(sum(tensors.at("flag")) == 1);
        REQUIRE(tensors.at("none").shape() == Shape{0, 3});
    }
    REQUIRE(load_tensors(folder.write("f", container("{}"))).empty());
}

TEST_CASE("one copy of a tied weight is enough, under either name") {
    const TemporaryFolder folder;
    const Param w{zeros({})};
    const std::map<std::string, Param> model{{"a", w}, {"b", w}};
    const std::string name = GENERATE("a", "b");
    load(folder.write("f", container("{" + entry(name, "F32", "", "0,4") + "}", one_and_a_half)), model);
    REQUIRE(w() == 1.5);
    REQUIRE(same_cell(model.at("a"), model.at("b")));

    save(folder / "f", model);
    REQUIRE(load_tensors(folder / "f").size() == 2);
    save(folder / "f", std::map<std::string, Tensor>{{"a", zeros({})}, {"b", ones({})}});
    REQUIRE_THROWS_WITH(load(folder / "f", model), ContainsSubstring("'b' is tied to 'a'"));
}

TEST_CASE("another program's BatchNorm may lack its count of batches, and nothing else") {
    const TemporaryFolder folder;
    const Chain model{BatchNorm{1, {.affine = false}}};
    const std::string mean = entry("0.running_mean", "F32", "1", "0,4"),
                      var = entry("0.running_var", "F32", "1", "4,8");
    model(tensor({1, 2}, {2, 1}));
    load(folder.write("f", container("{" + mean + "," + var + "}", one_and_a_half + one_and_a_half)), model);
    CHECK(value(model.at<BatchNorm>(0).running_var) == 1.5);
    CHECK(value(model.at<BatchNorm>(0).num_batches_tracked) == 1);
    CHECK_THROWS_WITH(load(folder.write("f", container("{" + mean + "}", one_and_a_half)), model),
                      EndsWith("f: '0.running_var' is missing"));
}

TEST_CASE("an entry of a type that ebb lacks can be skipped") {
    const TemporaryFolder folder;
    const auto path = folder.write("f", one_entry("F8_E4M3", "3", "0,3", 3));
    const std::map<std::string, Param> model{{"w", Param{zeros({3})}}};
    REQUIRE_THROWS_WITH(load(path, model), ContainsSubstring("should be f32 [3], and is 'F8_E4M3' [3]"));
    REQUIRE_NOTHROW(load(path, model, {.skip = {"w"}}));
}

TEST_CASE("a broken file is refused with its name and the cause, before anything is allocated") {
    const std::string w = entry("w", "U8", "1", "0,1");
    const std::vector<std::pair<std::string, std::string>> cases{
        {"", "only 0 bytes"},
        {"PK\3\4 and so on", "torch.save"},
        {"version 1 of a pointer", "Git LFS"},
        {with_length(1ULL << 40, "{}"), "past the limit"},
        {with_length(3, "{}"), "truncated"},
        {container(""), "not valid JSON"},
        {container("{} x"), "not valid JSON"},
        {container("{\"\xff\":{}}"), "not valid JSON"},
        {container("[]"), "expected the header to be an object"},
        {container(R"({"w":3})"), "expected an object for 'w'"},
        {container(R"({"w":{}})"), "expected a dtype, a shape and two data_offsets"},
        {container(R"({"w":{"shape":[[1]]}})"), "the shape of 'w' cannot have a list"},
        {container(R"({"w":{"shape":[1],"shape":[1]}})"), "'shape' twice"},
        {container(R"({"w":{"x":)" + std::string(100000, '[')), "nests deeper"},
        {container(R"({"__metadata__":{"a":1}})"), "expected a string for metadata 'a'"},
        {container(R"({"\u001b[2J":3})"), "'\\x1b[2J'"},
        {container("{" + w + "," + w + "}", "x"), "'w' twice"},
        {container("{" + w + "," + entry("x", "U8", "1", "0,1") + "}", "x"), "to start at byte 1"},
        {one_entry("F32", "-1", "0,4", 4), "negative"},
        {one_entry("F32", "1.0", "0,4", 4), "no 64-bit integer"},
        {one_entry("F32", "1", "4,8", 8), "to start at byte 0"},
        {one_entry("F32", "2", "0,4", 4), "does not fit its 4 bytes"},
        {one_entry("F32", "4294967296,4294967296", "0,0", 0), "does not fit"},
        {one_entry("F32", "0,18446744073709551615", "0,0", 0), "does not fit"},
        {one_entry("F32", "250000000000", "0,1000000000000", 4), "truncated"},
        {one_entry("F32", "1", "0,4", 5), "too long"},
        {one_entry("C64", "1", "0,8", 8), "a type that ebb does not read"},
        {one_entry("U8", "1,1,1,1,1,1,1,1,1", "0,1", 1), "9 axes"},
    };
    const TemporaryFolder folder;
    for (const auto& broken : cases) {
        INFO(broken.second);
        const auto path = folder.write("broken", broken.first);
        REQUIRE_THROWS_WITH(load_tensors(path), ContainsSubstring(path.string()) && ContainsSubstring(broken.second));
    }
    REQUIRE_THROWS_AS(load_tensors(folder / "absent"), Error);
    REQUIRE_THROWS_AS(load_tensors(folder.path()), Error);
}

TEST_CASE("a file cut off anywhere is refused") {
    const TemporaryFolder folder;
    const Dense layer{2, 2};
    save(folder / "whole", layer);
    const std::string whole = file_bytes(folder / "whole");
    for (std::size_t length = 0; length < whole.size(); ++length) {
        REQUIRE_THROWS_AS(load(folder.write("cut", whole.substr(0, length)), layer), Error);
    }
}

TEST_CASE("a later version of the format is refused") {
    const TemporaryFolder folder;
    const auto path = folder.write("f", container(R"({"__metadata__":{"ebb.version":"2"}})"));
    REQUIRE_THROWS_WITH(load(path, Checkpoint{}),
                        ContainsSubstring("expected version 1 of the checkpoint format, got '2'"));
}
