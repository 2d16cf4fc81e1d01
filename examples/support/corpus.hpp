#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ebb/core/tensor.hpp"

namespace examples {

/// A text, with a number for each of its characters.
class Corpus {
public:
    /// Reads `file`; if that is empty, the tiny Shakespeare from where `./run data` puts it, or else ebb's manual.
    /// It prints which. Throws for what is not text.
    Corpus(const std::filesystem::path& file, const std::string& encoding);

    /// The whole text, in i64.
    const ebb::Tensor& codes() const { return codes_; }

    /// The characters by number, in UTF-8.
    const std::vector<std::string>& alphabet() const { return alphabet_; }

    /// Throws, naming `flag`, for a character that the corpus lacks.
    std::vector<ebb::Index> encode(std::string_view text, std::string_view flag) const;

private:
    std::map<std::string, ebb::Index, std::less<>> numbers_;
    std::vector<std::string> alphabet_;
    ebb::Tensor codes_;
};

}  // namespace examples
