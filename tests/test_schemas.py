from schemas.update import FOLDER, documents


def test_the_readable_schemas_equal_the_code():
    stored = {
        path.name: path.read_text("utf-8") for path in FOLDER.iterdir() if path.suffix in (".txt", ".json")
    }
    assert stored == documents(), "run: python -m schemas.update"
