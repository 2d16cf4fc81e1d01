#pragma once

#include <set>

#include "checkpoint_format.hpp"
#include "shards.hpp"

namespace ebb::detail {

/// A file's entries under the names that `LoadOptions` give them. Each can be taken once; what is left is extra.
class CheckpointIndex {
public:
    /// Throws for a version of the format that is not known here.
    CheckpointIndex(const Shards& reader, const LoadOptions& options);

    /// Whether another program wrote the file, so that it has tensors only.
    bool foreign() const { return foreign_; }

    /// Null if there is none.
    const StoredTensor* take_tensor(const std::string& name) { return take(tensors_, name); }
    const std::string* take_value(const std::string& name) { return take(values_, name); }

    bool skipped(std::string_view name);
    /// Whether anything not yet taken has this name or lies under it.
    bool has(const std::string& name) const;
    std::size_t size() const { return size_; }

    /// Takes and names all that is left of a part, or of the model if `part` is "", other than what is skipped.
    std::vector<std::string> take_rest(const std::string& part);

    /// Takes all that optimisers keep for a parameter.
    void drop_kept_for(std::string_view path);

    /// The names of the file's parts, as a phrase.
    std::string describe_parts() const;
    /// Clashes from renaming, and options that covered nothing.
    std::vector<std::string> option_problems() const;

private:
    template <class T>
    using Entries = std::map<std::string, const T*>;

    template <class T>
    static const T* take(Entries<T>& entries, const std::string& name) {
        const auto node = entries.extract(name);
        return node ? node.mapped() : nullptr;
    }

    template <class T>
    void add(Entries<T>& entries, std::string_view name, const T& entry);
    std::string renamed(std::string_view path);

    const LoadOptions& options_;
    bool foreign_;
    Entries<StoredTensor> tensors_;
    Entries<std::string> values_;
    std::size_t size_ = 0;
    std::set<std::string> parts_;
    std::set<const std::string*> options_used_;
    std::vector<std::string> clashes_;
};

}  // namespace ebb::detail
