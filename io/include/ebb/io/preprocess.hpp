#pragma once

// From raw data to a model's inputs. What is fitted here goes into a checkpoint, to be applied again when predicting.

#include <cstdint>

#include "ebb/core/detail/trees/archive.hpp"
#include "ebb/core/tree.hpp"
#include "ebb/io/table.hpp"

namespace ebb {

struct SplitOptions {
    double held_out = 0.2;                ///< The fraction of the rows that goes to `test`.
    std::optional<std::uint64_t> seed{};  ///< Unless given, drawn from `default_rng()`.
};

/// Row numbers in ascending order, for `gather` and `Table::batch`. Each row is in one of the two.
struct Split {
    std::vector<Index> train, test;
};

/// Neither part is empty. Throws for fewer than two rows, or unless 0 < held_out < 1.
Split random_split(Index rows, const SplitOptions& options = {});

/// The same with each class of `labels`, an i64 or u8 vector, held out in proportion. Each keeps a row in `train`.
Split stratified_split(const Tensor& labels, const SplitOptions& options = {});

/// `labels` (i64 or u8) with a last axis of `classes` added. Throws for a label outside them.
Tensor one_hot(const Tensor& labels, Index classes, DType dtype = f32);

/// (x - mean) / scale. It is a tree, and a layer with nothing to train.
struct Standardiser {
    /// Changes nothing, until it is loaded. `sample` is the shape of one row.
    explicit Standardiser(const Shape& sample = {}, DType dtype = f32);

    /// The mean and standard deviation over the first axis; what is constant gets a scale of 1.
    /// Throws unless `x` is f32 or f64, has a row, and is finite.
    static Standardiser fit(const Tensor& x);

    /// Both are differentiable, and throw unless the shape of `x` ends in that of a row.
    Tensor operator()(const Tensor& x) const;
    Tensor inverse(const Tensor& x) const;

    State mean, scale;
    EBB_FIELDS(mean, scale)
};

struct CategoryOptions {
    /// Whether "Red" and "red" are two categories. Unless it is given, a stray spelling joins the usual one, and two
    /// that are both common are an error.
    std::optional<bool> match_case{};
};

/// The values of a column, numbered in alphabetical order, or numerical if they are numbers. Composed and decomposed
/// accents are the same, and so are 2 and 2.0. Other spellings of a number, such as 7 and 007, are not.
class Categories {
public:
    static Categories fit(const Table& table, std::string_view column, const CategoryOptions& options = {});

    Index size() const { return std::ssize(names_); }
    const std::vector<std::string>& names() const { return names_; }

    /// A column as i64 labels. A value that `fit` did not see is an error, unless `unknown` gives its label.
    Tensor encode(const Table& table, std::string_view column, std::optional<Index> unknown = {}) const;
    /// The names of `labels`. Throws for one that is out of range.
    std::vector<std::string> decode(const Tensor& labels) const;

    void ebb_archive(Archive& archive);

private:
    std::string key(std::string_view cell, char decimal) const;

    std::vector<std::string> names_, keys_;
    bool match_case_ = false, numeric_ = false;
    /// False in files from ebb 0.1, which joined all spellings of a number, and took "Na" for a missing value.
    bool as_written_ = true;
};

struct EncoderOptions {
    std::vector<std::string> categories{};  ///< Columns that are categories though they hold numbers.
    bool impute = false;                    ///< A missing number becomes its column's mean, and sets a flag beside it.
    std::optional<bool> match_case{};       ///< As in `CategoryOptions`.
    Index max_categories = 1000;            ///< In one column.
    bool allow_unknown = false;             ///< A category that `fit` did not see is all zeros, and not an error.
};

/// A table's rows as a model's inputs. It keeps one number for each cell, and spreads categories out only in the rows
/// that are asked for. It is a data set for `batches`.
class EncodedRows {
public:
    Index size() const { return cells_.shape(0); }
    /// [rows.size(), width]. Throws for a row that is out of range.
    Tensor batch(const std::vector<Index>& rows) const;

private:
    friend class TableEncoder;
    EncodedRows() = default;

    struct Field {
        Index width;
        bool is_category;
    };

    Tensor cells_;  ///< [rows, fields]: a standardised number, or NaN if it is missing; a label, or -1 if it is new.
    std::vector<Field> fields_;
    Index width_ = 0;
};

/// Turns a table's columns into a matrix: numbers are standardised, and text is one-hot.
class TableEncoder {
public:
    /// Throws for no rows, a column with too many categories, a number that is not finite, and as `Table::numbers`.
    static TableEncoder fit(const Table& table, const std::vector<std::string>& columns,
                            const EncoderOptions& options = {});

    Index width() const;
    /// The names of those that it reads.
    std::vector<std::string> columns() const;

    /// Changes that option after fitting or loading.
    TableEncoder& allow_unknown(bool allowed = true);

    /// [rows, width], from the columns of the same names. Throws for a category that `fit` did not see, unless that
    /// is allowed, and as `Table::numbers`.
    Tensor operator()(const Table& table, DType dtype = f32) const;
    /// The same a batch at a time, where all of it would be too large. Any error about a cell comes here.
    EncodedRows rows(const Table& table, DType dtype = f32) const;

    void ebb_archive(Archive& archive);

private:
    struct Feature {
        Index width() const { return categories ? categories->size() : flags_missing ? 2 : 1; }
        void ebb_archive(Archive& archive);

        std::string column;
        std::optional<Categories> categories{};
        double mean = 0, scale = 1;
        bool flags_missing = false;
    };

    std::vector<Feature> features_;
    bool impute_ = false;
    std::optional<bool> allow_unknown_ = false;  ///< Files from ebb 0.1 have none: they allow it, with a warning.
};

}  // namespace ebb
