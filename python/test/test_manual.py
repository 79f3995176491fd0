"""The manual's examples run, and what it says of the tree is current."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}


def blocks(text, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", text, re.M | re.S)


def run_examples(page, folder):
    script = folder / "example.py"
    script.write_text("\n".join(blocks(PAGES[page], "python")), encoding="utf-8")
    return runpy.run_path(str(script))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(PAGES[page], "python")])
def test_examples(page, tmp_path):
    run_examples(page, tmp_path)


def test_the_excerpts_name_what_each_stage_holds(tmp_path):
    stages = run_examples("docs/internals/stages.md", tmp_path)["kernel"].asm
    sections = dict(
        re.findall(r"^## `(\w+)`\n(.*?)(?=^## )", PAGES["docs/internals/stages.md"], re.M | re.S)
    )
    assert list(sections) == ["tile", "tilegpu", "nvvm", "ptx"]
    for stage, section in sections.items():
        (excerpt,) = blocks(section, "mlir|text")
        names = re.findall(r"\b[a-z]\w+\.[\w.:]+", excerpt)
        assert names
        assert not [name for name in names if name not in stages[stage]]


@pytest.mark.parametrize("page", PAGES)
def test_links_and_paths_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`]*`", "", PAGES[page])
    links = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    paths = re.findall(r"`((?:include|lib|python|scripts|test)/[\w./-]+)`", PAGES[page])
    targets = [(ROOT / page).parent / link for link in links] + [ROOT / path for path in paths]
    assert not [target for target in targets if not target.exists()]


def test_the_dialect_and_pass_references_are_current():
    script = runpy.run_path(str(ROOT / "scripts" / "ir_reference.py"))
    if not script["TBLGEN"].exists():
        pytest.skip("needs llvm-tblgen")
    for path, text in script["make_pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "run `make docs`"


def test_the_host_reference_is_current(capsys):
    pytest.importorskip("transformers")
    runpy.run_path(str(ROOT / "scripts" / "host_reference.py"), run_name="__main__")
    assert capsys.readouterr().out == PAGES["docs/reference/host-api.md"], "run `make docs`"


@pytest.mark.parametrize("page", PAGES)
def test_no_line_is_a_placeholder(page):
    assert not re.findall(r"(?m)^[A-Z_]{3,}$", PAGES[page])
