"""Make the tables and charts of README.md and docs/ again from the recorded benchmark.

    python tools/update_docs.py           rewrite whatever is stale
    python tools/update_docs.py --check   only name it, and exit with 1

A table stands between the lines `<!-- bench: TITLE -->` and `<!-- /bench -->`. The titles are those
that `convlab bench --show` prints, and those that `with_tables` adds.
"""

import argparse
import re
import sys
from dataclasses import replace
from pathlib import Path

from convlab import bench, floats, visual
from convlab.bench import tables

ROOT = Path(__file__).resolve().parent.parent
_MARKED = re.compile(r"(<!-- bench: (.+?) -->\n).*?(<!-- /bench -->)", re.DOTALL)
_FAMILIES = "dense", "other", "depthwise", "awkward"
_BOUNDS = (
    ("cuda_gemm", "resnet-down", "cuBLAS"),
    ("cuda_winograd", "resnet-28", "cuBLAS"),
    ("cuda_fp16", "dilated", "cuBLAS"),
    ("cuda_fp16", "resnet-7", "cuBLAS"),
    ("cuda_fp16", "pointwise", "a copy"),
    ("cuda_stem_fp16", "resnet-stem", "a copy"),
    ("cuda_depthwise", "mobilenet-112", "a copy"),
    ("cuda_depthwise", "convnext-56", "a copy"),
    ("cuda_bits", "resnet-56", "a copy"),
    ("cuda_bits", "resnet-7", "a copy"),
)


def with_tables(text: str, recording: bench.Recording) -> str:
    known = tables.everything(recording)
    known |= {f"ladder {layer}": tables.ladder(recording, layer) for layer in recording.layers}
    named = [result for result in recording.results if result.method != "auto"]
    known |= {
        "layers in float32": tables.side_by_side(recording, _FAMILIES, ("float32", "tf32")),
        "layers in 16 bits": tables.side_by_side(recording, _FAMILIES[:-1], floats.HALVES),
        "cpu": tables.side_by_side(recording, ["cpu"], ["float32"]),
        "binary": tables.binary(replace(recording, results=named)),  # auto would repeat a row
        "bounds": tables.bounds(recording, _BOUNDS),
    }

    def filled(marked: re.Match[str]) -> str:
        if not known.get(marked[2]):
            raise ValueError(f"the recording has no table called {marked[2]!r}")
        return f"{marked[1]}\n{known[marked[2]]}\n\n{marked[3]}"

    if text.count("<!-- bench:") != len(_MARKED.findall(text)):
        raise ValueError("a <!-- bench: ... --> line has no <!-- /bench --> of its own")
    return _MARKED.sub(filled, text)


def stale(recording: bench.Recording) -> dict[Path, str]:
    """Each file that differs from what the recording gives, with its right text."""
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    wanted = {page: with_tables(page.read_text(encoding="utf-8"), recording) for page in pages}
    for chart in (visual.ladder, visual.roofline):
        wanted[ROOT / "docs/images" / f"{chart.__name__}.svg"] = chart(recording=recording).svg()
    return {
        path: text
        for path, text in wanted.items()
        if not path.exists() or path.read_text(encoding="utf-8") != text
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--check", action="store_true", help="write nothing")
    check = parser.parse_args().check
    changes = stale(bench.recorded())
    for path, text in changes.items():
        print(f"{'stale' if check else 'rewrote'}: {path.relative_to(ROOT)}")
        if not check:
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
    return 1 if check and changes else 0


if __name__ == "__main__":
    sys.exit(main())
