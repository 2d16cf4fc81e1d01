#pragma once

#include <functional>

#include "ebb/pretrained/language_model.hpp"

namespace ebb {

namespace detail {

/// A function of a token's id that returns nothing, or whether to go on.
struct TokenCallback {
    TokenCallback() = default;
    template <std::invocable<Index> F>
    TokenCallback(F f)
        : goes_on([f = std::move(f)](Index token) mutable -> bool {
              if constexpr (std::is_void_v<std::invoke_result_t<F&, Index>>) {
                  f(token);
                  return true;
              } else {
                  return f(token);
              }
          }) {}

    std::function<bool(Index)> goes_on;
};

}  // namespace detail

/// With none of `temperature`, `top_k` and `top_p`, each token is the likeliest one. With any, it is drawn, and they
/// apply in that order.
struct GenerateOptions {
    Index max_tokens = 100;               ///< The most new tokens.
    std::optional<double> temperature{};  ///< Divides the logits. At 0 the likeliest token is taken.
    std::optional<Index> top_k{};         ///< Only this many of the likeliest tokens can be drawn.
    std::optional<double> top_p{};        ///< Only the fewest likeliest whose probabilities add up to this, in (0, 1].
    std::optional<std::vector<Index>> end_tokens{};  ///< By default, the model's.
    Rng* rng = nullptr;                              ///< Null draws from this thread's generator.
    detail::TokenCallback on_token{};  ///< Is given each new token's id. If it returns false, that one is the last.
};

/// The tokens that continue `prompt`, as i64 [count], without the prompt and without the end token.
/// `prompt` is [length] or [1, length]. Throws if it is empty, if `max_tokens` more would pass the model's
/// `max_length()`, if dropout is on, or if the model gives NaN.
Tensor generate(const LanguageModel& model, const Tensor& prompt, const GenerateOptions& options = {});

}  // namespace ebb
