"""Compares what two sides computed."""

from .worker import Reply


def disagreement(ours: Reply, theirs: Reply, tolerance: float) -> str | None:
    """Why the replies to `open` do not show the same value and arrays, if they do not.

    An array's digest is its size, its norm, and its products with two pseudo-random vectors. An error in any element
    moves those products by about the error's norm, so they are held to `tolerance` times the array's norm.
    """
    (value,), (other,) = ours["value"], theirs["value"]
    if not abs(value - other) <= tolerance * max(1.0, abs(value)):
        return f"its value is {other!r}, and ebb's {value!r}"
    sizes, other_sizes = ours["digest"][::4], theirs["digest"][::4]
    if sizes != other_sizes:
        return f"its arrays have the sizes {other_sizes}, and ebb's {sizes}"
    for array in range(len(sizes)):
        figures, others = (reply["digest"][4 * array + 1 : 4 * array + 4] for reply in (ours, theirs))
        for figure, other in zip(figures, others, strict=True):
            if not abs(figure - other) <= tolerance * figures[0]:
                return f"array {array} is off by {abs(figure - other):.3g}, at a norm of {figures[0]:.3g}"
    return None
