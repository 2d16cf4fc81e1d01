#include "ebb/io/npy.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <optional>

#include "ebb/core/layout.hpp"
#include "ebb/io/detail/half.hpp"
#include "npy.hpp"

namespace ebb {
namespace {

constexpr std::string_view signature = "\x93NUMPY";
constexpr std::uint64_t max_header_bytes = 1 << 16;
constexpr char native_order = std::endian::native == std::endian::little ? '<' : '>';

/// What is left of an array's bytes.
class NpyInput : public detail::FileName {
public:
    NpyInput(const FileName& file, std::uint64_t size, detail::ByteSupply supply)
        : FileName(file), remaining_(size), supply_(supply) {}

    std::uint64_t remaining() const { return remaining_; }

    std::string read(std::uint64_t count) {
        if (count > remaining_) fail("truncated: expected {} more bytes, got {}", count, remaining_);
        std::string bytes(count, '\0');
        supply_(bytes.data(), count);
        remaining_ -= count;
        return bytes;
    }

private:
    std::uint64_t remaining_;
    detail::ByteSupply supply_;
};

struct NpyHeader {
    std::string_view type;  ///< A byte order, a kind and a size, as in "<f4".
    bool column_major;
    Shape shape;
};

/// Reads the Python dictionary that describes the array.
class HeaderParser {
public:
    HeaderParser(std::string_view text, const NpyInput& file) : rest_(text), size_(text.size()), file_(file) {}

    NpyHeader parse() {
        std::optional<std::string_view> type;
        std::optional<bool> column_major;
        std::optional<Shape> shape;
        sequence("{", "}", [&] {
            const std::string_view key = string();
            expect(":");
            if (key == "descr" && !type) {
                if (take("[")) file_.fail("expected an array of numbers, got one of records");
                type = string();
            } else if (key == "fortran_order" && !column_major) {
                column_major = take("True");
                if (!*column_major) expect("False");
            } else if (key == "shape" && !shape) {
                shape.emplace();
                sequence("(", ")", [&] { add_length(*shape); });
            } else {
                refuse("'descr', 'fortran_order' and 'shape', once each");
            }
        });
        if (!type || !column_major || !shape) refuse("'descr', 'fortran_order' and 'shape'");
        skip_spaces();
        if (!rest_.empty()) refuse("nothing more");
        return {*type, *column_major, *shape};
    }

private:
    [[noreturn]] void refuse(std::string_view expected) const {
        file_.fail("damaged header: expected {} at character {}", expected, size_ - rest_.size());
    }

    void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

    bool take(std::string_view token) {
        skip_spaces();
        if (!rest_.starts_with(token)) return false;
        rest_.remove_prefix(token.size());
        return true;
    }

    void expect(std::string_view token) {
        if (!take(token)) refuse(token);
    }

    template <class Item>
    void sequence(std::string_view open, std::string_view close, Item item) {
        expect(open);
        while (!take(close)) {
            item();
            if (!take(",")) return expect(close);
        }
    }

    std::string_view string() {
        const char quote = take("'") ? '\'' : take("\"") ? '"' : '\0';
        const std::string_view text = rest_.substr(0, rest_.find(quote));
        const bool printable = std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; });
        if (quote == 0 || text.size() == rest_.size() || !printable) refuse("a string");
        rest_.remove_prefix(text.size() + 1);
        return text;
    }

    void add_length(Shape& shape) {
        Index length = 0;
        const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), length);
        if (error != std::errc{} || length < 0) refuse("the length of an axis");
        if (shape.rank() == Shape::max_rank) file_.fail("expected at most {} axes, got more", Shape::max_rank);
        shape.push_back(length);
        rest_.remove_prefix(end - rest_.data());
        take("L");  // Python 2 marked its long integers.
    }

    std::string_view rest_;
    std::size_t size_;
    const NpyInput& file_;
};

std::string read_header_text(NpyInput& file) {
    const std::string start = file.read(std::min<std::uint64_t>(file.remaining(), signature.size()));
    if (start.starts_with("PK")) file.fail("expected one array, got a zip archive such as .npz; use read_npz");
    if (start != signature) file.fail("not an npy file");
    const std::string version = file.read(2);
    const int major = static_cast<unsigned char>(version[0]), minor = static_cast<unsigned char>(version[1]);
    if (major < 1 || major > 3 || minor != 0) file.fail("expected format 1.0, 2.0 or 3.0, got {}.{}", major, minor);

    std::uint64_t length = 0;
    int shift = 0;
    for (const char byte : file.read(major == 1 ? 2 : 4)) {
        length |= std::uint64_t{static_cast<unsigned char>(byte)} << std::exchange(shift, shift + 8);
    }
    if (length > max_header_bytes) file.fail("expected a header of at most {} bytes, got {}", max_header_bytes, length);
    return file.read(length);
}

/// Throws unless what is left of the file is exactly the array.
void require_size(const NpyInput& file, const Shape& shape, Index element_bytes) {
    // The lengths of an empty array must not overflow either.
    Index bytes = element_bytes;
    for (const Index length : shape) {
        if (__builtin_mul_overflow(bytes, std::max<Index>(length, 1), &bytes)) file.fail("shape {} overflows", shape);
    }
    if (std::find(shape.begin(), shape.end(), 0) != shape.end()) bytes = 0;
    if (static_cast<std::uint64_t>(bytes) == file.remaining()) return;
    file.fail("expected {} bytes of data for shape {}, got {}", bytes, shape, file.remaining());
}

/// Reads elements of type `Saved`, a block at a time, into a tensor of what `convert` makes of them.
template <class Saved, class Convert>
Tensor read_elements(NpyInput& file, const Shape& shape, bool swapped, Convert convert) {
    using T = decltype(convert(Saved{}));
    require_size(file, shape, sizeof(Saved));
    Tensor x = detail::uninitialised(shape, detail::dtype_of<T>);
    T* out = detail::out<T>(x);
    while (file.remaining() > 0) {
        std::string block = file.read(std::min<std::uint64_t>(file.remaining(), 1 << 16));
        for (char* bytes = block.data(); bytes != block.data() + block.size(); bytes += sizeof(Saved)) {
            if (swapped) std::reverse(bytes, bytes + sizeof(Saved));
            Saved element;
            std::memcpy(&element, bytes, sizeof element);
            *out++ = convert(element);
        }
    }
    return x;
}

Tensor read_data(NpyInput& file, std::string_view type, const Shape& shape) {
    const bool has_order = type.find_first_of("<>|=") == 0;
    const bool swapped = type.find_first_of("<>") == 0 && type[0] != native_order;
    const std::string_view code = type.substr(has_order ? 1 : 0);
    const auto same = [](auto element) { return element; };
    const auto widen = [&](auto element) {
        if (!std::in_range<std::int64_t>(element)) file.fail("the element {} is too large for i64", element);
        return static_cast<std::int64_t>(element);
    };
    if (code == "f2") return read_elements<std::uint16_t>(file, shape, swapped, detail::from_half);
    if (code == "f4") return read_elements<float>(file, shape, swapped, same);
    if (code == "f8") return read_elements<double>(file, shape, swapped, same);
    if (code == "i1") return read_elements<std::int8_t>(file, shape, swapped, widen);
    if (code == "i2") return read_elements<std::int16_t>(file, shape, swapped, widen);
    if (code == "i4") return read_elements<std::int32_t>(file, shape, swapped, widen);
    if (code == "i8") return read_elements<std::int64_t>(file, shape, swapped, same);
    if (code == "u1") return read_elements<std::uint8_t>(file, shape, swapped, same);
    if (code == "u2") return read_elements<std::uint16_t>(file, shape, swapped, widen);
    if (code == "u4") return read_elements<std::uint32_t>(file, shape, swapped, widen);
    if (code == "u8") return read_elements<std::uint64_t>(file, shape, swapped, widen);
    if (code == "b1") return read_elements<std::uint8_t>(file, shape, swapped, [](auto byte) { return byte != 0; });
    file.fail("expected floats, integers or booleans, got the type '{}'", type.substr(0, 20));
}

}  // namespace

Tensor detail::decode_npy(const FileName& name, std::uint64_t size, ByteSupply supply) {
    NpyInput file(name, size, supply);
    const std::string text = read_header_text(file);
    const NpyHeader header = HeaderParser(text, file).parse();
    if (!header.column_major) return read_data(file, header.type, header.shape);

    Shape stored;
    std::vector<int> reversal;
    for (int axis = header.shape.rank() - 1; axis >= 0; --axis) {
        stored.push_back(header.shape[axis]);
        reversal.push_back(axis);
    }
    return permute(read_data(file, header.type, stored), reversal);
}

std::string detail::npy_preamble(const Tensor& x) {
    if (x.dtype() == bf16) fail("npy: the format has no bf16; cast the tensor to f32, or use safetensors");
    const std::size_t width = element_bytes(x.dtype());
    const char kind = is_floating(x.dtype()) ? 'f' : x.dtype() == i64 ? 'i' : x.dtype() == u8 ? 'u' : 'b';
    std::string lengths;
    for (const Index length : x.shape()) lengths += fmt::format("{}{}", lengths.empty() ? "" : ", ", length);
    std::string header = fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                     width == 1 ? '|' : native_order, kind, width, lengths, x.rank() == 1 ? "," : "");

    // Spaces and a line end bring the data to a multiple of 64 bytes.
    constexpr std::size_t prefix_bytes = signature.size() + 4;
    header.append(63 - (prefix_bytes + header.size()) % 64, ' ').push_back('\n');
    const std::string version_and_length{1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
    return std::string(signature) + version_and_length + header;
}

Tensor read_npy(const std::filesystem::path& path) {
    detail::InputFile file("read_npy", path);
    return detail::decode_npy(file, file.size(), [&](char* into, std::size_t count) { file.read(into, count); });
}

void write_npy(const std::filesystem::path& path, const Tensor& x) {
    detail::AtomicFile file("write_npy", path);
    file.write(detail::npy_preamble(x));
    file.write(detail::in<char>(x), x.size() * detail::element_bytes(x.dtype()));
    file.commit();
}

}  // namespace ebb
