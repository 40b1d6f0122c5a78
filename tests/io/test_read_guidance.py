import pytest

import ecotope as et


@pytest.mark.parametrize(
    "text", [",B,T/NK\nCD3D,0,2.5\n", "B,T/NK,Gene\n0,2.5,CD3D\n", "Means\n\ngene;B;T/NK\nCD3D;0;2,5\n"]
)
def test_profiles_as_people_save_them(tmp_path, text):
    (tmp_path / "in.csv").write_text(text)
    assert et.io.read_profiles(tmp_path / "in.csv").to_dict() == {"B": {"CD3D": 0}, "T/NK": {"CD3D": 2.5}}


def test_markers_keep_their_order(tmp_path):
    (tmp_path / "in.csv").write_text("Gene\tCluster\nCD3D\tT\n\nMS4A1\tNA\nCD2\tT\n")
    assert list(et.io.read_markers(tmp_path / "in.csv").items()) == [("T", ["CD3D", "CD2"]), ("NA", ["MS4A1"])]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (et.io.read_profiles, "gene,B,T\n", "names no genes"),
        (et.io.read_markers, "cell_type,gene\n", "No row has both"),
        (et.io.read_markers, "cell_type,gene,marker\nB,a,b\n", "Several columns"),
    ],
)
def test_the_cause_is_named(tmp_path, read, text, message):
    (tmp_path / "in.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "in.csv")
