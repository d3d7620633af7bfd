"""The tutorial runs on its real maps, and prints what it quotes. It takes too long for the main suite."""

from tests.integration.manual import TUTORIAL, run_page

pytest_plugins = ["tests.conftest"]


def test_tutorial_output_matches_quoted_text(real_data, working_directory, cli):
    for name in ("pain-rejection/maps", "pain-rejection/masks", "haxby"):
        (working_directory / name.rpartition("/")[2]).symlink_to(real_data / name)
    run_page(TUTORIAL, cli)
