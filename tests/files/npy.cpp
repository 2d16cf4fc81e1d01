#include "ebb/io/npy.hpp"

#include "ebb/core/create.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

using namespace ebb;
using namespace std::string_literals;

namespace {

std::filesystem::path fixture(const std::string& name) { return EBB_FIXTURES "/npy/" + name + ".npy"; }

Tensor read(const std::string& bytes) {
    const TemporaryFolder folder;
    return read_npy(folder.write("x.npy", bytes));
}

std::string npy(const std::string& type, const std::string& shape, const std::string& data) {
    const std::string header = "{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + "}\n";
    return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data;
}

}  // namespace

TEST_CASE("NumPy's files give their logical order and values") {
    const std::pair<std::string, DType> files[] = {
        {"f4", f32}, {"big-endian-f8", f64}, {"column-major-f4", f32}, {"column-major-big-endian-i2", i64},
        {"u1", u8},  {"version-2", i64},     {"version-3", i64}};
    for (const auto& file : files) {
        INFO(file.first);
        const Tensor x = read_npy(fixture(file.first));
        CHECK(x.shape() == Shape{2, 3, 4});
        CHECK(x.dtype() == file.second);
        CHECK(x.to_vector() == arange(24).to_vector());
    }
    std::vector<double> halves = read_npy(fixture("halves")).to_vector();
    CHECK(std::isnan(halves.back()));
    halves.pop_back();
    CHECK(halves == std::vector<double>{-2.5, 0x1p-24, 65504, -INFINITY});
    CHECK(value(read(npy("'|i1'", "(1L,)", "\xFE"))) == -2);
    CHECK(value(read(npy("\"|b1\"", "()", "\x07"))) == 1);
}

TEST_CASE("what is written is what NumPy writes") {
    const TemporaryFolder folder;
    for (const char* name : {"f4", "u1", "mask", "scalar"}) {
        write_npy(folder / "x.npy", read_npy(fixture(name)));
        CHECK(file_bytes(folder / "x.npy") == file_bytes(fixture(name)));
    }
}

TEST_CASE("transposed, empty and large tensors come back") {
    const TemporaryFolder folder;
    for (const Tensor& x : {transpose(tensor({1, 2, 3, 4, 5, 6}, {2, 3}, f64)), zeros({2, 0}), arange(50'000)}) {
        write_npy(folder / "x.npy", x);
        const Tensor back = read_npy(folder / "x.npy");
        CHECK(back.shape() == x.shape());
        CHECK((back.to_vector() == x.to_vector()));
    }
}

TEST_CASE("a damaged npy file is refused before anything is allocated") {
    const std::pair<std::string, std::string> refusals[] = {
        {"a,b\n1,2\n", "not an npy file"},
        {"PK\3\4", ".npz"},
        {"\x93NUMPY\4\0\0\0"s, "got 4.0"},
        {"\x93NUMPY\2\0\xFF\xFF\xFF\xFF"s, "at most 65536 bytes"},
        {npy("'<f4'", "(1000000000000,)", "1234"), "expected 4000000000000 bytes of data"},
        {npy("'<f4'", "(1,)", "12345"), "got 5"},
        {npy("'<f4'", "(4294967296, 4294967296)", ""), "overflows"},
        {npy("'<f4'", "(0, 4294967296, 4294967296)", ""), "overflows"},
        {npy("'<f4'", "(-1,)", ""), "the length of an axis"},
        {npy("'<f4'", "(1,1,1,1,1,1,1,1,1)", "1234"), "at most 8 axes"},
        {npy("'<f4'", "(), 'shape': ()", "1234"), "once each"},
        {npy("'|O'", "()", ""), "got the type '|O'"},
        {npy("'<c8'", "()", "12345678"), "got the type '<c8'"},
        {npy("[('a', '<f4')]", "()", "1234"), "records"},
        {npy("'<u8'", "()", std::string(8, '\xFF')), "18446744073709551615 is too large"}};
    for (const auto& refusal : refusals) {
        CHECK_THROWS_WITH(read(refusal.first), ContainsSubstring(refusal.second) && ContainsSubstring("x.npy"));
    }
    const std::string whole = file_bytes(fixture("mask"));
    for (std::size_t length = 0; length < whole.size(); ++length) CHECK_THROWS_AS(read(whole.substr(0, length)), Error);
}
