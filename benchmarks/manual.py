"""Write the saved results into the manual: the chart, and whatever lies between two markers.

<!-- results: NAME -->
<!-- end -->
"""

import re
from collections import defaultdict
from pathlib import Path

from harness import results
from harness.chart import chart
from tables import papers, races, scaling
from tables.cells import ratio, rows
from tables.races import DENSE, UNTUNED, WIDE, image_rows, logistic_rows

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(<!-- results: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
INSTRUCTIONS = {"baseline": "no wide vectors", "avx2": "AVX2", "avx512": "AVX-512"}


def machine():
    files = {path.stem: results.read(path.stem) for path in sorted(results.FOLDER.glob("*.json"))}
    template = "{cores} cores of an {processor} with {vectors} and {memory_gib} GiB ({system})"
    measured = defaultdict(list)
    for name, file in files.items():
        vectors = INSTRUCTIONS[file["hardware"]["instructions"]]
        measured[template.format(vectors=vectors, **file["hardware"])].append(f"`{name}`")
    usual, *others = sorted(measured, key=lambda each: -len(measured[each]))
    exceptions = [f"The results of {', '.join(measured[each])} are from {each}." for each in others]
    packages = {" ".join(pair) for file in files.values() for pair in file["versions"].items()}
    listed = f"The packages are {', '.join(sorted(packages))}."
    return " ".join([f"The machine has {usual}.", *exceptions, listed])


def headline():
    groups = {
        ("Logistic regression, default against default", "over scikit-learn"): rows(
            "defaults", search=False
        ),
        ("Wide sparse data, to the optimum", "over the fastest peer"): logistic_rows(WIDE, False),
        ("The same with an intercept", "over the fastest peer"): logistic_rows(WIDE),
        ("Tables and embeddings", "over the fastest peer"): logistic_rows(DENSE),
        ("L1 and elastic net", "over the fastest peer"): logistic_rows(WIDE + DENSE, l1=True),
        ("Generated data, never tuned on", "over the fastest peer"): logistic_rows(UNTUNED),
        ("Networks on images", "over PyTorch and scikit-learn"): image_rows(),
    }
    dots = {k: [(ratio(r), not r["theirs"]) for r in found] for k, found in groups.items() if found}
    return chart(dots)


def pages():
    """Return each file's text as the saved results would have it."""

    def filled(match):
        blocks = {"machine": machine} | vars(races) | vars(scaling) | vars(papers)
        return f"{match[1]}\n{blocks[match[2]]()}\n\n{match[3]}"

    paths = [ROOT / "README.md", *ROOT.glob("doc/*.md")]
    texts = {path: BLOCK.sub(filled, path.read_text("utf-8")) for path in paths}
    return texts | {ROOT / "doc/plots/speed.svg": headline()}


def main():
    for path, text in pages().items():
        path.write_text(text, "utf-8")
