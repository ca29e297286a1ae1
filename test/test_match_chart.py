import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.text import Text

from part_assembly_ros.cli.main import main
from part_assembly_ros.io.match_chart import tree_cells
from part_assembly_ros.plan import Match
from part_assembly_ros.synthetic.fractures.breaking import broken_object, tumbled


def test_the_picture_of_a_broken_object_names_its_pieces_its_joins_and_what_is_left_over(tmp_path, monkeypatch):
    pieces = [*broken_object(101, "stone", 5, points=10_000), broken_object(110, "stone", 4, points=8000)[1]]
    names = ["rim", "base", "$neck_{$", "lip", "handle", "stray"]
    for name, cloud in zip(names, tumbled(pieces, np.random.default_rng(0))[0], strict=True):
        np.save(tmp_path / f"{name}.npy", cloud)
    texts, savefig = [], Figure.savefig

    def note_texts(figure, path):
        texts.extend(text.get_text() for text in figure.findobj(Text))
        savefig(figure, path)

    monkeypatch.setattr(Figure, "savefig", note_texts)
    files = [str(tmp_path / f"{name}.npy") for name in names]
    assert main(["assemble", *files, "--method", "matching", "--picture", str(tmp_path / "plan.png")]) == 0
    captions = {name: next(text for text in texts if name in text.split()) for name in names}
    assert [name for name, caption in captions.items() if "in place: 9" in caption] == names[:5]
    assert "left over: 1" in texts and len(captions["stray"].splitlines()) > 1
    joins = [int(text[:-1]) for text in texts if text.endswith("%") and text[:-1].isdigit()]
    assert len(joins) == 4 and min(joins) >= 80


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 100), max_size=20))
def test_in_any_forest_each_piece_has_a_cell_of_its_own_next_to_the_column_of_its_partner(draws):
    labels = [10 + piece for piece in range(len(draws))]
    matches = [Match(10 + draw % piece, 10 + piece, 1.0) for piece, draw in enumerate(draws) if piece and draw % 5]
    cells = tree_cells(labels, matches)
    assert sorted(cells) == labels and len(set(cells.values())) == len(labels)
    assert all(abs(cells[match.first][0] - cells[match.second][0]) == 1 for match in matches)
