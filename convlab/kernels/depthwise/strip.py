"""The constants of strip.cuh."""

from convlab.shape import ConvShape


def constants(shape: ConvShape, rows: int, columns: int, transposed: bool) -> dict[str, int]:
    """A kernel reads H x W and writes P x Q. For the input's gradient, the two change places."""
    sides = (shape.H, shape.W), (shape.P, shape.Q)
    (h, w), (p, q) = sides[::-1] if transposed else sides
    strip = {"own_rows": rows, "own_columns": columns, "transposed": transposed}
    return strip | {"h": h, "w": w, "p": p, "q": q}
