#pragma once

// How a thing that is no tree joins a checkpoint. One function lists its fields, for saving and for loading alike:
//
//     void ebb_archive(ebb::Archive& archive) { archive("epoch", epoch); archive("best", best); }
//
// A load fills a copy of the thing, and assigns it back only once the whole file has proved right.

#include <limits>
#include <memory>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/trees/rebuild.hpp"
#include "ebb/core/random.hpp"

namespace ebb {

namespace detail {

/// A parameter of one of a checkpoint's trees, under its first path.
struct ArchivedParam {
    std::string path;
    Cell* cell;
};

/// A value that a load has read, waiting to be put in its place.
struct Staged {
    virtual ~Staged() = default;
    virtual void commit() = 0;
};

template <class T>
struct StagedCopy final : Staged {
    explicit StagedCopy(T& original) : target(original), copy(original) {}
    void commit() override { target = std::move(copy); }

    T& target;
    T copy;
};

}  // namespace detail

/// One side of a checkpoint, as `ebb_archive` sees it: what is listed is either written or filled in.
class Archive {
public:
    /// Lists a number, bool, enum, string, `Rng`, `Tensor`, tree, type with `ebb_archive`, or a vector or optional of
    /// those. A vector, and a `Tensor` outside a tree, take their size from the file.
    template <detail::Archivable T>
    void operator()(std::string_view name, T& object) {
        const Scope scope(*this, name);
        visit(object);
    }

    bool loading() const { return loading_; }

    /// Whether the file being loaded has anything under `name`: for a field that older files lack.
    bool has(std::string_view name) {
        const Scope scope(*this, name);
        return present();
    }

    // The rest is for ebb's own types.

    /// The parameters of all the checkpoint's trees, each once.
    virtual const std::vector<detail::ArchivedParam>& parameters() const = 0;

    /// Throws unless `cell` is one of those: what is kept for a parameter can only be found again by its path.
    virtual void require_listed(const detail::Cell&) const {}

    /// Says that an optimiser is among the parts. A load then resumes a run, and restores the modes too.
    virtual void note_optimiser() {}

    /// Lists a tensor that has the shape and dtype of `parameter`.
    void tensor_for(std::string_view name, const detail::ArchivedParam& parameter, Tensor& object) {
        const Scope scope(*this, name_for(name, parameter));
        visit_tensor(object, &parameter.cell->tensor);
    }
    static std::string name_for(std::string_view name, const detail::ArchivedParam& parameter) {
        return std::string(name) + '@' + parameter.path;
    }

    /// Lists the members named in `EBB_FIELDS`.
    template <detail::HasFields T>
    void fields(T& object) {
        constexpr auto names =
            detail::split_names<std::tuple_size_v<decltype(object.ebb_fields())>>(T::ebb_field_names());
        std::size_t i = 0;
        std::apply([&](auto&... field) { (visit_field(names[i++], field), ...); }, object.ebb_fields());
    }

    /// Lists `object` under the current name.
    template <class T>
    void visit(T& object) {
        // Trees are staged cell by cell, so they need not be copyable.
        constexpr bool in_place = detail::Tree<T> && !detail::ArchivesItself<T>;
        if constexpr (in_place) {
            if (!in_tree_) {
                detail::require_all_listed(object);
                const Raised raised(in_tree_);
                return dispatch(object);
            }
        } else if (loading_ && !in_copy_) {
            auto staged = std::make_unique<detail::StagedCopy<T>>(object);
            const Raised raised(in_copy_);
            dispatch(staged->copy);
            return stage(std::move(staged));
        }
        dispatch(object);
    }

protected:
    explicit Archive(bool loading) : loading_(loading) {}
    ~Archive() = default;

    virtual void visit_integer(std::int64_t&, std::int64_t /*low*/, std::int64_t /*high*/) {}
    virtual void visit_unsigned(std::uint64_t&) {}
    virtual void visit_number(double&) {}
    virtual void visit_flag(bool&) {}
    virtual void visit_text(std::string&) {}
    virtual void visit_generator(Rng&) {}
    /// A loaded tensor has the shape and dtype of `like`, unless that is null.
    virtual void visit_tensor(Tensor&, const Tensor* /*like*/) {}
    virtual void visit_tree(detail::TreeRef tree) = 0;

    virtual bool present() { return false; }
    /// No list in the file is longer than this.
    virtual std::int64_t length_limit() const { return 0; }
    virtual void stage(std::unique_ptr<detail::Staged>) {}

    std::string name_;      ///< Of what is being visited, as in "ebb/optimiser.lr".
    bool in_copy_ = false;  ///< What is being visited is a staged copy, and can be written at once.

private:
    class Scope {
    public:
        Scope(Archive& archive, std::string_view name) : name_(archive.name_), length_(name_.size()) {
            name_.append(name_.empty() ? "" : ".").append(name);
        }
        ~Scope() { name_.resize(length_); }

    private:
        std::string& name_;
        std::size_t length_;
    };

    struct Raised {
        explicit Raised(bool& lowered) : flag(lowered) { flag = true; }
        ~Raised() { flag = false; }
        bool& flag;
    };

    template <class T>
    void visit_field(std::string_view name, T& field) {
        if constexpr (detail::Tree<T> || std::is_same_v<std::remove_const_t<T>, Tensor>) {
            const Scope scope(*this, name);
            auto& tree = const_cast<std::remove_const_t<T>&>(field);
            detail::Tree<T> ? visit(tree) : visit_tree(tree);
        } else if constexpr (detail::Archivable<T> && !std::is_const_v<T>) {
            (*this)(name, field);
        }
    }

    template <class T>
    void dispatch(T& object) {
        if constexpr (detail::ArchivesItself<T>) {
            object.ebb_archive(*this);
        } else if constexpr (std::is_same_v<T, Tensor>) {
            visit_tensor(object, nullptr);
        } else if constexpr (detail::HasFields<T> && !detail::WalksItself<T>) {
            static_cast<void>(detail::TreeRef(object));  // Refuses a struct that leaves out a `Param`.
            fields(object);
        } else if constexpr (detail::Tree<T>) {
            visit_tree(object);
        } else if constexpr (std::is_same_v<T, std::string>) {
            visit_text(object);
        } else if constexpr (std::is_same_v<T, Rng>) {
            visit_generator(object);
        } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
            visit_scalar(object);
        } else if constexpr (requires { object.has_value(); }) {
            bool filled = object.has_value();
            (*this)("has_value", filled);
            if (!filled && loading_) object.reset();
            if (!filled) return;
            (*this)("value", object ? *object : object.emplace());
        } else {
            visit_list(object);
        }
    }

    template <class T>
    void visit_scalar(T& object) {
        const auto through = [&](auto wide, auto visit_wide) {
            visit_wide(wide);
            if (loading_) object = static_cast<T>(wide);
        };
        if constexpr (std::is_enum_v<T>) {
            through(static_cast<std::underlying_type_t<T>>(object), [&](auto& x) { visit_scalar(x); });
        } else if constexpr (std::is_same_v<T, bool>) {
            visit_flag(object);
        } else if constexpr (std::is_floating_point_v<T>) {
            through(static_cast<double>(object), [&](auto& x) { visit_number(x); });
        } else if constexpr (std::is_unsigned_v<T> && sizeof(T) == sizeof(std::uint64_t)) {
            through(std::uint64_t{object}, [&](auto& x) { visit_unsigned(x); });
        } else {
            using Limits = std::numeric_limits<T>;
            through(std::int64_t{object}, [&](auto& x) { visit_integer(x, Limits::min(), Limits::max()); });
        }
    }

    template <class T>
    void visit_list(std::vector<T>& list) {
        if constexpr (detail::Stored<T> && !std::is_same_v<T, bool>) {
            Tensor packed = tensor(list, detail::dtype_of<T>);
            visit_tensor(packed, nullptr);
            if (packed.dtype() != detail::dtype_of<T> || packed.rank() != 1) {
                detail::fail("'{}': expected a vector of {}, got {} {}", name_, detail::dtype_of<T>, packed.dtype(),
                             packed.shape());
            }
            if (loading_) list = packed.template to_vector<T>();
        } else {
            auto length = static_cast<std::int64_t>(list.size());
            {
                const Scope scope(*this, "size");
                visit_integer(length, 0, length_limit());
            }
            if (loading_) list.resize(static_cast<std::size_t>(length));
            for (std::size_t i = 0; i < list.size(); ++i) {
                // A vector of bools has no element to refer to.
                std::conditional_t<std::is_same_v<T, bool>, bool, T&> element = list[i];
                (*this)(std::to_string(i), element);
                if constexpr (std::is_same_v<T, bool>) {
                    if (loading_) list[i] = element;
                }
            }
        }
    }

    bool loading_;
    bool in_tree_ = false;  ///< What is being visited is part of a tree, which has been checked as a whole.
};

}  // namespace ebb
