#pragma once

#include <type_traits>
#include <utility>

namespace ebb::detail {

template <class Signature>
class FunctionRef;

/// A callable passed down to code that is not a template. It owns nothing, so it must not outlive the call.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
public:
    template <class F>
    requires std::is_invocable_r_v<Result, const F&, Arguments...> FunctionRef(const F& f)
        : object_(&f), call_([](const void* object, Arguments... arguments) -> Result {
              return (*static_cast<const F*>(object))(std::forward<Arguments>(arguments)...);
          }) {}

    Result operator()(Arguments... arguments) const { return call_(object_, std::forward<Arguments>(arguments)...); }

private:
    const void* object_;
    Result (*call_)(const void*, Arguments...);
};

}  // namespace ebb::detail
