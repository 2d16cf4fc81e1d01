#pragma once

#include <cstdint>

#include "ebb/core/param.hpp"

namespace ebb::detail {

/// A map from cells, in order of insertion, on pooled memory. It does not keep its cells alive.
template <class Value>
class CellMap {
public:
    struct Entry {
        template <class Source>
        Entry(Cell* key, Source&& source) : cell(key), value(std::forward<Source>(source)) {}

        Cell* cell;
        Value value;
    };

    Value* find(const Cell* cell) {
        if (table_.empty()) {
            for (Entry& entry : entries_) {
                if (entry.cell == cell) return &entry.value;
            }
            return nullptr;
        }
        const std::uint32_t position = table_[probe(cell)];
        return position == 0 ? nullptr : &entries_[position - 1].value;
    }
    const Value* find(const Cell* cell) const { return const_cast<CellMap&>(*this).find(cell); }

    /// Makes a value of `source`, in place. `cell` must not be in the map yet.
    template <class Source = Value>
    Value& insert(Cell* cell, Source&& source) {
        if (entries_.empty()) entries_.reserve(scan_limit);
        // The table grows first, so that running out of memory changes nothing.
        if (entries_.size() >= scan_limit && 2 * entries_.size() >= table_.size()) rehash();
        entries_.emplace_back(cell, std::forward<Source>(source));
        if (!table_.empty()) table_[probe(cell)] = static_cast<std::uint32_t>(entries_.size());
        return entries_.back().value;
    }

    std::size_t size() const { return entries_.size(); }
    auto begin() { return entries_.begin(); }
    auto end() { return entries_.end(); }
    auto begin() const { return entries_.begin(); }
    auto end() const { return entries_.end(); }

private:
    /// Up to here a scan beats hashing.
    static constexpr std::size_t scan_limit = 16;

    std::size_t probe(const Cell* cell) const {
        const std::size_t mask = table_.size() - 1;
        std::size_t i = (reinterpret_cast<std::uintptr_t>(cell) * 0x9E3779B97F4A7C15ULL >> 32) & mask;
        while (table_[i] != 0 && entries_[table_[i] - 1].cell != cell) i = (i + 1) & mask;
        return i;
    }

    void rehash() {
        table_ = PoolVector<std::uint32_t>(table_.empty() ? 8 * scan_limit : 4 * table_.size());
        std::uint32_t position = 0;
        for (const Entry& entry : entries_) table_[probe(entry.cell)] = ++position;
    }

    PoolVector<Entry> entries_;
    PoolVector<std::uint32_t> table_;  ///< Open addressing; positions in `entries_`, plus one.
};

}  // namespace ebb::detail
