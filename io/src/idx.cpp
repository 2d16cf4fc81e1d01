// An IDX file is two zero bytes, a type code, the number of axes, a 32-bit length for each, then the elements in
// row-major order. Everything is big-endian.

#include "idx.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "gzip.hpp"

namespace ebb {

namespace {

using detail::FileName;
using detail::UnzippedFile;

template <class T>
T from_big_endian(const std::uint8_t* bytes) {
    std::array<std::uint8_t, sizeof(T)> native{};
    std::copy_n(bytes, sizeof(T), native.begin());
    if constexpr (std::endian::native == std::endian::little) std::reverse(native.begin(), native.end());
    return std::bit_cast<T>(native);
}

/// Turns the file's bytes, at the front of `x`, into its elements. Going backwards, widening overwrites nothing unread.
template <class InFile, class Element>
void decode_in_place(Tensor& x) {
    const auto* bytes = detail::in<std::uint8_t>(x);
    auto* elements = detail::out<Element>(x);
    for (Index i = x.size(); i-- > 0;) elements[i] = Element{from_big_endian<InFile>(bytes + i * sizeof(InFile))};
}

struct ElementType {
    std::uint8_t code;
    std::size_t bytes;
    DType dtype;
    void (*decode)(Tensor&);
};

template <class InFile, class Element>
constexpr ElementType element_type(std::uint8_t code) {
    return {code, sizeof(InFile), detail::dtype_of<Element>, decode_in_place<InFile, Element>};
}

constexpr std::array element_types{
    ElementType{0x08, 1, u8, [](Tensor&) {}},
    element_type<std::int8_t, std::int64_t>(0x09),
    element_type<std::int16_t, std::int64_t>(0x0B),
    element_type<std::int32_t, std::int64_t>(0x0C),
    element_type<float, float>(0x0D),
    element_type<double, double>(0x0E),
};

using Word = std::array<std::uint8_t, 4>;

Word read_word(const FileName& file, UnzippedFile& contents) {
    Word word{};
    if (contents.read(word.data(), word.size()) != word.size()) file.fail("truncated: it ends within the IDX header");
    return word;
}

/// Printable bytes are shown as they are, so that a web page or an archive can be recognised.
std::string quoted(const Word& word) {
    std::string text;
    for (const std::uint8_t byte : word) {
        text += byte >= ' ' && byte <= '~' ? std::string(1, static_cast<char>(byte)) : fmt::format("\\x{:02x}", byte);
    }
    return '"' + text + '"';
}

struct Header {
    ElementType type;
    Shape shape;
};

Header read_header(const FileName& file, UnzippedFile& contents) {
    const Word magic = read_word(file, contents);
    const auto* type = std::find_if(element_types.begin(), element_types.end(),
                                    [&](const ElementType& candidate) { return candidate.code == magic[2]; });
    if (magic[0] != 0 || magic[1] != 0 || type == element_types.end()) {
        file.fail("expected an IDX file, plain or gzip, got one that starts with {}", quoted(magic));
    }
    if (magic[3] > Shape::max_rank) file.fail("expected at most {} axes, got {}", Shape::max_rank, magic[3]);

    Header header{*type, {}};
    while (header.shape.rank() < magic[3]) {
        header.shape.push_back(from_big_endian<std::uint32_t>(read_word(file, contents).data()));
    }
    return header;
}

/// Axes of length zero count as one here, so that an empty array cannot carry lengths whose product overflows.
void require_within_limit(const FileName& file, const Header& header, std::uint64_t max_bytes) {
    std::uint64_t room = std::min<std::uint64_t>(max_bytes, std::numeric_limits<Index>::max() / 2);
    room /= detail::element_bytes(header.type.dtype);
    for (const Index length : header.shape) room /= std::max<Index>(length, 1);
    if (room != 0) return;
    file.fail("expected a tensor of at most {} bytes, got a header that declares {} {}", max_bytes, header.type.dtype,
              header.shape);
}

void require_length(const FileName& file, const Shape& shape, std::uint64_t expected, std::uint64_t length) {
    if (length < expected) file.fail("truncated: expected {} bytes for shape {}, got {}", expected, shape, length);
    if (length > expected) file.fail("expected {} bytes for shape {}, got more", expected, shape);
}

}  // namespace

Tensor detail::read_idx_as(const char* op, const std::filesystem::path& path, IdxOptions options) {
    InputFile file(op, path);
    if (file.size() == 0) file.fail("expected an IDX file, got an empty one");
    UnzippedFile contents(file);
    const Header header = read_header(file, contents);
    require_within_limit(file, header, options.max_bytes);

    const std::uint64_t header_bytes = sizeof(Word) * (1 + header.shape.size());
    const std::uint64_t data_bytes = element_count(header.shape) * header.type.bytes;
    const std::uint64_t expected = header_bytes + data_bytes;
    require_length(file, header.shape, expected, contents.measure(expected));

    Tensor x = uninitialised(header.shape, header.type.dtype);
    std::uint64_t length = header_bytes + contents.read(out<std::uint8_t>(x), data_bytes);
    // Reading on to the end is what makes zlib compare the checksum.
    char beyond = 0;
    length += contents.read(&beyond, 1);
    require_length(file, header.shape, expected, length);
    header.type.decode(x);
    return x;
}

Tensor read_idx(const std::filesystem::path& path, IdxOptions options) {
    return detail::read_idx_as("read_idx", path, options);
}

}  // namespace ebb
