import segtrust
from segtrust.io.atomic import PARTIAL_GLOB
from tests.scenes import scenes


def test_the_next_audit_clears_what_a_killed_one_left(tmp_path):
    (tmp_path / "audit_crops").mkdir()
    for folder in (tmp_path, tmp_path / "audit_crops"):
        (folder / PARTIAL_GLOB.replace("*", "0123.png")).write_text("half")
    (tmp_path / ".notes").write_text("the user's")
    segtrust.audit(*scenes(6)[:2]).save(tmp_path, crops=1)
    assert sorted(file.name for file in tmp_path.rglob(".*")) == [".notes", ".segtrust-audit.json"]
