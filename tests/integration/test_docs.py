"""The manual's fast examples run, its links resolve, and its reference pages are complete and current."""

import dataclasses
import doctest
import inspect
import re
import shutil

import pytest

import tlbench
from docs import generate
from tests.integration.manual import CODE_BLOCK, ROOT, TUTORIAL, run_page

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE_PAGES = [page for page in PAGES if page != TUTORIAL and CODE_BLOCK.search(page.read_text())]
DOCUMENTED_OBJECTS = {public_object.__name__: public_object for public_object in generate.PUBLIC_OBJECTS} | {
    f"{public_object.__name__}.{name}": member
    for public_object in generate.PUBLIC_OBJECTS
    for name, member in generate.iterate_members(public_object)
}


@pytest.mark.parametrize("page", EXAMPLE_PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_examples_run(page, cli, working_directory, request):
    if page.name == "README.md":
        request.getfixturevalue("real_data")
    shutil.copytree(ROOT / "datasets", working_directory / "datasets")
    run_page(page, cli)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", PAGES[0].read_text(), re.MULTILINE)
    assert sorted(listed) == [page.name for page in PAGES[1:]]


@pytest.mark.parametrize("name", generate.PAGES)
def test_generated_reference_is_current(name):
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == generate.PAGES[name](), "Run python docs/generate.py"


def test_api_page_has_every_public_name():
    assert set(tlbench.__all__) - set(DOCUMENTED_OBJECTS) == {"hookimpl"}


def find_docstring_errors(documented):
    sections = generate.parse_sections(documented)
    if not sections[""]:
        yield "no summary"
    if generate.is_property(documented):
        return

    def get_entry_names(title):
        return {
            name.lstrip("*")
            for names, *_ in generate.parse_entries(sections.get(title, ""))
            for name in names.split(", ")
        }

    is_class = inspect.isclass(documented)
    if is_class and (dataclasses.is_dataclass(documented) or issubclass(documented, tuple)):
        base = documented.__base__
        inherited = set(inspect.signature(base).parameters) if base in generate.PUBLIC_OBJECTS else set()
        yield from (
            set(inspect.signature(documented).parameters)
            - get_entry_names("Parameters")
            - get_entry_names("Attributes")
            - inherited
        )
    elif not is_class or ("Attributes" not in sections and inspect.isfunction(documented.__init__)):
        yield from (set(inspect.signature(documented).parameters) - {"self"}) ^ get_entry_names("Parameters")
    if not is_class and inspect.signature(documented).return_annotation is not None:
        has_result_section = {"Returns", "Yields"} & set(sections)
        if not has_result_section:
            yield "no Returns"


def test_every_parameter_and_result_is_documented():
    assert {"sweep", "DISVM.fit", "TCA.transform", "Model.load", "Comparison.pairs"} <= set(DOCUMENTED_OBJECTS)
    errors = {name: list(find_docstring_errors(documented)) for name, documented in DOCUMENTED_OBJECTS.items()}
    assert {name: messages for name, messages in errors.items() if messages} == {}


@pytest.mark.slow
def test_docstring_examples_run(working_directory):
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE, verbose=False)
    for name, public_object in DOCUMENTED_OBJECTS.items():
        runner.run(doctest.DocTestParser().get_doctest(public_object.__doc__, {"tlbench": tlbench}, name, None, 0))
    assert runner.tries > 30
    assert not runner.failures
